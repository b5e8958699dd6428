#!/usr/bin/env bash
# Send an export's own example requests: serving/call_rest.sh runs/demo/export/1 [http://localhost:8501]
set -euo pipefail
for request in example_request example_rank_request; do
  curl -sS --fail-with-body -d "@$1/assets.extra/$request.json" "${2:-http://localhost:8501}/v1/models/ldri:predict"
  echo
done
