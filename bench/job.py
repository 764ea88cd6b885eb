"""What `cargo xtask bench` asks of each peer: SAP's items to the Loader's `open_items`."""

import json
import sys
from dataclasses import dataclass

ACCEPT = "application/json;IEEE754Compatible=true"


@dataclass(frozen=True)
class Job:
    sap: str
    api_key: str
    loader: str
    token: str
    # For each entity set, the `$select` and `$expand` that Duebridge sends.
    fields: dict[str, str]
    today: str
    folder: str


def from_arguments() -> Job:
    return Job(**json.loads(sys.argv[1]))
