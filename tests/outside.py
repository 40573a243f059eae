"""Third-party models, photographs and register maps, which are read in place and never copied into the project."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("VPUEMU_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")


def outside(name):
    """The path of a file or folder of the optional test data. Skips the test without it."""
    path = FOLDER / name
    return path if path.exists() else pytest.skip(f"{name} is not in the test data: set VPUEMU_TEST_DATA")
