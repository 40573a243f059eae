from contextlib import ExitStack

import pytest

from tests.devices.vpu.bench import Bench
from vpuemu import Board


@pytest.fixture
def make_bench():
    with ExitStack() as boards:
        yield lambda **options: Bench(boards.enter_context(Board(**options)))


@pytest.fixture
def vpu(make_bench):
    return make_bench()
