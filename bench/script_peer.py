"""A hand-tuned script: archives each page, sends a batch for it, and keeps no state."""

import gc
import os
from http.client import HTTPConnection, HTTPResponse
from urllib.parse import urlsplit
from uuid import uuid4

import msgspec
from isal import igzip_lib
from job import ACCEPT, Job, from_arguments
from open_items import batches
from sap import Sap


def body(response: HTTPResponse) -> bytes:
    if response.status != 200:
        raise SystemExit(f"HTTP {response.status}: {response.read(500)!r}")
    return response.read()


def main(job: Job) -> None:
    gc.disable()
    sap_url, loader_url = urlsplit(job.sap), urlsplit(job.loader)
    sap, loader = HTTPConnection(sap_url.netloc), HTTPConnection(loader_url.netloc)
    asking = {"APIKey": job.api_key, "Accept": ACCEPT, "Accept-Encoding": "gzip"}
    posting = {"Authorization": f"Bearer {job.token}", "Content-Type": "application/json"}

    def get(path: str) -> bytes:
        sap.request("GET", sap_url.path + path, headers=asking)
        response = sap.getresponse()
        # A page that came packed is archived as it is.
        if response.getheader("Content-Encoding") == "gzip":
            packed = body(response)
            text: bytes = igzip_lib.decompress(packed, flag=igzip_lib.DECOMP_GZIP, bufsize=8 << 20)
        else:
            text = body(response)
            packed = igzip_lib.compress(text, level=1, flag=igzip_lib.COMP_GZIP)
        with open(os.path.join(job.folder, f"{uuid4().hex}.json.gz"), "wb") as archive:
            archive.write(packed)
        return text

    encoder, batch = msgspec.json.Encoder(), bytearray()
    for rows in batches(Sap(job, get), job.today):
        encoder.encode_into({"rows": rows}, batch)
        headers = posting | {"Idempotency-Key": f'"{uuid4().hex}"'}
        loader.request("POST", f"{loader_url.path}/batches/open_items", batch, headers)
        body(loader.getresponse())


if __name__ == "__main__":
    main(from_arguments())
