"""Join, split, fit vocabularies and encode in DuckDB, to Parquet: `... FOLDER OUTPUT`. It checks no cell."""

import sys
from pathlib import Path

import duckdb

from benchmarks.peers.frames import ITEM, USER, VALIDATION_FROM


def main(folder: Path, output: str) -> None:
    database = duckdb.connect()
    log = "SELECT user_id, video_id, date, tab, long_view FROM read_csv(?)"
    database.execute(f"CREATE TABLE log AS {log}", [str(folder / "log_standard_sim.csv")])
    for name, file, (key, *features) in ("users", "user_features", USER), ("items", "video_features_basic", ITEM):
        database.execute("CREATE OR REPLACE TABLE raw AS FROM read_csv(?)", [str(folder / f"{file}_sim.csv")])
        database.execute(
            f"CREATE OR REPLACE TABLE counted AS SELECT raw.*, coalesce(n, 0) AS n FROM raw LEFT JOIN "
            f"(SELECT {key}, count(*) AS n FROM log WHERE date < {VALIDATION_FROM} GROUP BY 1) USING ({key})"
        )
        codes, joins = [], []
        for field in key, *features:
            joins.append(
                f"LEFT JOIN (SELECT {field}, row_number() OVER (ORDER BY sum(n) DESC)::INT AS {field}_code "
                f"FROM counted GROUP BY 1 HAVING sum(n) >= 2) USING ({field})"
            )
            codes.append(f"coalesce({field}_code, 0) AS {field}_code")
        kept = [key, *codes, *(["upload_dt"] if name == "items" else [])]
        database.execute(f"CREATE TABLE {name} AS SELECT {', '.join(kept)} FROM counted {' '.join(joins)}")
    database.sql(
        "SELECT COLUMNS('_code$'), tab, long_view, date, "
        "least(make_date(date // 10000, date // 100 % 100, date % 100) - upload_dt, 29) AS interval "
        "FROM log JOIN users USING (user_id) JOIN items USING (video_id)"
    ).write_parquet(output)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
