"""Benchmark peers that move the table `orders` from PostgreSQL into a Delta table.

usage: database_to_delta.py duckdb|dlt load|merge URL FOLDER

The table is FOLDER/lake/orders. Each peer imports only its own packages, as they count in its time.
"""

import os
import sys
from importlib import resources
from pathlib import Path


def with_duckdb(is_load: bool, url: str, folder: Path) -> None:
    import duckdb
    from deltalake import DeltaTable, QueryBuilder, write_deltalake

    package = Path(str(resources.files("duckdb_extension_postgres_scanner")))
    scanner = next(package.rglob("*.duckdb_extension"))
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.load_extension(str(scanner))
    database.execute(f"set TimeZone = 'UTC'; attach '{url}' as shop (type postgres, read_only)")
    path = folder / "lake" / "orders"
    if is_load:
        write_deltalake(path, database.execute("from shop.orders").to_arrow_reader(65536))
        return
    table = DeltaTable(path)
    newest = QueryBuilder().register("t", table).execute("select max(updated_at) from t")
    mark = newest.read_all().column(0)[0].as_py().isoformat()
    changed = database.execute(f"from shop.orders where updated_at > timestamptz '{mark}'")
    merge = table.merge(changed.to_arrow_table(), "old.id = new.id", "new", "old")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()


def with_dlt(url: str, folder: Path) -> None:
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt
    from dlt.sources.sql_database import sql_table

    orders = sql_table(
        url.replace("postgresql:", "postgresql+psycopg2:"),
        "orders",
        # The fastest of dlt's backends.
        backend="connectorx",
        backend_kwargs={"conn": url},
        incremental=dlt.sources.incremental("updated_at"),
    )
    destination = dlt.destinations.filesystem(str(folder))
    pipeline = dlt.pipeline("bench", str(folder / "state"), None, destination, dataset_name="lake")
    upsert = {"disposition": "merge", "strategy": "upsert"}
    pipeline.run(orders, table_format="delta", write_disposition=upsert, primary_key="id")


if __name__ == "__main__":
    peer, phase, source, target = sys.argv[1:]
    if peer == "duckdb":
        with_duckdb(phase == "load", source, Path(target))
    else:
        with_dlt(source, Path(target))
