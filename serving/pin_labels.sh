#!/usr/bin/env bash
# Print a model config that serves a folder's stable and canary versions, and no others: pin_labels.sh FOLDER
# The labels are those that `ldri push` left there. In a run's export/, both are the highest version.
set -euo pipefail
highest=$(ls "$1" | grep -xE '[0-9]+' | sort -n | tail -n 1)

label() {
  local entry version
  entry=$(grep -sv '^ *#' "$1/models.config" | tr -d ' \n' | sed 's/config{name:/\n/g' | grep '^"ldri"' || true)
  version=$(grep -oE "key:\"$2\"value:[0-9]+" <<< "$entry" | grep -oE '[0-9]+$' || true)
  echo "${version:-$highest}"
}

stable=$(label "$1" stable)
canary=$(label "$1" canary)
cat <<CONFIG
model_config_list {
  config {
    name: "ldri"
    base_path: "$1"
    model_platform: "tensorflow"
    model_version_policy { specific { versions: $stable versions: $canary } }
    version_labels { key: "stable" value: $stable }
    version_labels { key: "canary" value: $canary }
  }
}
CONFIG
