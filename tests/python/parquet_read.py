"""Prints the messages or table rows in a folder of Parquet files as JSON lines, by pyarrow."""

import json
import sys

import pyarrow.dataset

for row in pyarrow.dataset.dataset(sys.argv[1]).to_table().to_pylist():
    if "Payload" in row:
        line = {
            "id": row["Id"],
            "payload": row["Payload"].decode(),
            "topic": row["Topic"],
            "key": row["PartitionKey"],
            "millis": round(row["TimeStamp"].timestamp() * 1000),
        }
    else:
        line = {name: row[name] for name in ("id", "version", "note")}
        line["cents"] = round(row["amount"] * 100)
    print(json.dumps(line))
