from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("world")


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    from world import World

    with ExitStack() as cleanup:
        yield World(tmp_path_factory.mktemp("world"), cleanup)


@pytest.fixture(autouse=True)
def calm_afterwards(world):
    yield
    world.rig.recorder.before_call = lambda call: None
    world.rig.recorder.after_call = lambda call: None
    world.admin("DELETE", "/faults")
