"""Counts what three kinds of run would be billed for, and scales it to a million document items."""

import json
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from math import ceil
from pathlib import Path

from rig.calls import Call
from tests.world import World


def item_bytes(item: dict[str, dict[str, str]]) -> int:
    sizes = (
        len(name) + (len(text) * 3 // 4 if kind == "B" else len(text.encode()))
        for name, value in item.items()
        for kind, text in value.items()
    )
    return sum(sizes)


def units(call: Call) -> dict[str, float]:
    """By DynamoDB's price list. A delete counts as one of a small item, and a reply at its size in JSON."""
    if call.operation == "TransactWriteItems":
        steps = [body for step in call.request["TransactItems"] for body in step.values()]
        sizes = [item_bytes(body.get("Item") or body["Key"]) for body in steps]
        return {"DynamoDB write units": sum(2 * ceil(size / 1024) for size in sizes)}
    if call.operation == "BatchWriteItem":
        return {"DynamoDB write units": ceil(len(json.dumps(call.request)) * 3 / 4 / 1024)}
    if call.operation in ("BatchGetItem", "Query"):
        keys = sum(len(table["Keys"]) for table in call.request.get("RequestItems", {}).values())
        return {"DynamoDB read units": max(keys, ceil(call.reply_bytes / 4096))}
    return {"S3 requests" if call.operation.endswith(("Object", "Bucket")) else call.operation: 1}


def measure(world: World, *flags: str) -> Counter[str]:
    lambdas, calls = world.rig.lambdas, world.rig.recorder.calls
    calls.clear()
    cpu, invocations = lambdas.cpu_seconds(), lambdas.invocations
    manifests = world.cli_json("run", *flags)
    used: Counter[str] = Counter()
    for call in calls:
        used.update(units(call))
    used["DynamoDB calls"] = sum(call.request is not None for call in calls)
    used["Lambda invocations"] = lambdas.invocations - invocations
    used["Lambda CPU ms"] = round((lambdas.cpu_seconds() - cpu) * 1000)
    used["Rows delivered"] = sum(manifest["stored"] for manifest in manifests)
    used["Document items read"] = manifests[2]["received"]
    return used


def main(items: int) -> None:
    with ExitStack() as cleanup:
        world = World(Path(cleanup.enter_context(tempfile.TemporaryDirectory())), cleanup, items)
        world.describe_whole()
        for name in world.secret_values:
            world.store_secret(name)
        world.set_module_inputs(state_shards=4)
        world.deploy()
        runs = {"First run": measure(world)}
        world.admin("POST", "/advance")
        runs["A day's delta"] = measure(world)
        runs["Deep reconciliation"] = measure(world, "--reconcile")
        world.assert_loader_equals_sap()
        peak = world.rig.lambdas.peak_memory_kib() // 1024

    size = runs["First run"]["Document items read"]
    print(f"{size} document items, and in brackets per million. No function took more than {peak} MiB.")
    print(f"{'':22}" + "".join(f"{title:>26}" for title in runs))
    for name in sorted(runs["First run"]):
        cells = (f"{used[name]:,} ({round(used[name] * 1e6 / size):,})" for used in runs.values())
        print(f"{name:22}" + "".join(f"{cell:>26}" for cell in cells))


if __name__ == "__main__":
    main(int(sys.argv[1]))
