import pytest

from tests.outside import outside
from vpuemu.cli.main import run_command


@pytest.fixture(scope="session")
def converted(tmp_path_factory):
    """Convert one of the outside detectors, once."""
    folder = tmp_path_factory.mktemp("models")

    def convert(name):
        target, head = folder / f"{name}.cmod", name.lower().removesuffix("n")
        if not target.exists():
            options = [
                "--head",
                head,
                "--calibrate",
                outside("detectors/photos"),
                "--labels",
                outside("detectors/models/coco.names"),
            ]
            assert (
                run_command(
                    [
                        "model",
                        "convert",
                        str(outside(f"detectors/models/{name}.onnx")),
                        "-o",
                        str(target),
                        *map(str, options),
                    ]
                )
                == 0
            )
        return target

    return convert
