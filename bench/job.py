"""What `cargo xtask bench` asks of each peer: SAP's items to the Loader's `open_items`."""

import json
import sys
from dataclasses import dataclass

ITEMS = "/sap/opu/odata4/sap/api_cadocumentmanage/srvd_a2x/sap/cadocumentmanage/0001/"
ACCEPT = "application/json;IEEE754Compatible=true"


@dataclass(frozen=True)
class Job:
    sap: str
    api_key: str
    loader: str
    token: str
    select: str
    folder: str


def from_arguments() -> Job:
    return Job(**json.loads(sys.argv[1]))
