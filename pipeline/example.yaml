# An annotated config, for hourly news clicks. docs/config.md lists every key.
# Paths are relative to this file, and may be globs, lists or gs:// URIs.

interactions:
  path: logs/impressions-*.csv.gz  # One row for each article that was shown, clicked or not.
  user: reader_id
  item: article_id
  time: shown_at
  label: clicked                   # Or {any_of: [a, b]}, or {column: seconds, at_least: 30}.
  categorical: [page, device]      # Context: only what is known before the article is shown.

items:
  path: articles.parquet           # Leave `path` out if the log carries these columns itself.
  id: id
  released: published_at
  categorical: [section, author]
  multi_valued: [tags]             # "a,b", "a|b" or a list.
  numeric: [word_count]
  vectors: [text_embedding]

users:                             # Optional.
  path: readers.csv
  categorical: [country, plan]

timezone: Europe/Berlin            # For times without a zone, and for day boundaries.

interval:
  unit: hour
  edges: [1, 2, 4, 8, 12, 24, 48, 96, 168]

split:
  validation_days: 1
  test_days: 1

model:
  backbone: deepfm
  method: ldri-residual

export:
  max_age_days: 14                 # `rank` knows only the articles that can still be shown.
