"""dlt at its fastest: its REST client, the script's mapping, Arrow tables, and a destination that posts."""

import gc
from collections.abc import Iterator
from uuid import uuid4

import dlt
import msgspec
import pyarrow as pa
import requests
from dlt.sources.helpers.rest_client import RESTClient
from job import ACCEPT, from_arguments
from open_items import Row, batches
from sap import Sap

JOB = from_arguments()
LOADER = requests.Session()
NO_TEXTS = {"dunning_blocked": pa.bool_(), "dunning_block_reasons": pa.list_(pa.string())}
ROW = pa.struct([(name, NO_TEXTS.get(name, pa.string())) for name in Row.__struct_fields__])


@dlt.resource(write_disposition="append")
def open_items() -> Iterator[pa.Table]:
    # On loopback, unpacking would cost more than it saves.
    headers = {"APIKey": JOB.api_key, "Accept": ACCEPT, "Accept-Encoding": "identity"}
    client = RESTClient(JOB.sap, headers=headers)

    def get(path: str) -> bytes:
        response = client.get(JOB.sap + path, stream=True)
        response.raise_for_status()
        # `response.content` would gather the body in pieces of 10 KiB.
        text: bytes = response.raw.read()
        return text

    for rows in batches(Sap(JOB, get), JOB.today):
        yield pa.Table.from_struct_array(pa.array(list(map(msgspec.structs.astuple, rows)), ROW))


@dlt.destination(batch_size=5000, loader_file_format="parquet")
def loader(items: pa.RecordBatch, table: object) -> None:
    headers = {
        "Authorization": f"Bearer {JOB.token}",
        "Content-Type": "application/json",
        "Idempotency-Key": f'"{uuid4().hex}"',
    }
    columns = [items.column(name).to_pylist() for name in Row.__struct_fields__]
    batch = msgspec.json.encode({"rows": list(map(Row, *columns))})
    LOADER.post(f"{JOB.loader}/batches/open_items", batch, headers=headers).raise_for_status()


if __name__ == "__main__":
    gc.disable()
    dlt.pipeline("benchmark", destination=loader, pipelines_dir=JOB.folder).run(open_items())
