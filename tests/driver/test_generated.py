import pytest

from tools.regenerate import GENERATED, ROOT


@pytest.mark.parametrize("name", GENERATED)
def test_a_committed_file_is_current(name):
    is_current = (ROOT / name).read_bytes() == GENERATED[name]()
    assert is_current, f"{name} is out of date: run python -m tools.regenerate"
