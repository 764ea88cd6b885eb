"""Measures the Lambdas' CPU and memory in three kinds of run, and scales it to a million document items."""

import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.world import World


def measure(world: World, *flags: str) -> Counter[str]:
    lambdas = world.rig.lambdas
    cpu, invocations = lambdas.cpu_seconds(), lambdas.invocations
    manifests = world.cli_json("run", *flags)
    used: Counter[str] = Counter()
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
        world.set_module_inputs(state_shards=16)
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
