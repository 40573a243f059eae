"""Public detectors, from ONNX to boxes, against what ONNX Runtime finds in float."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.cross import build, gnu_tool
from tests.outside import outside
from tests.test_bringup import SOURCE as BRINGUP
from vpuemu import Board
from vpuemu.toolchain.agreement import agree
from vpumodel.heads import Box


def boxes(detections):
    return [Box(*each["box"], each["score"], each["class_id"]) for each in detections]


@pytest.mark.parametrize("name", ["FastestDet", "yolov5n"])
def test_infer_agrees_with_the_float_model(converted, cli, name):
    expected = json.loads(outside(f"detectors/expected/{name}.json").read_text())
    clear = expected["score_threshold"] + 0.15
    for photo, facts in expected["photos"].items():
        assert (
            cli("infer", outside(f"detectors/photos/{photo}"), "--model", converted(name), "--json", "out.json").status
            == 0
        )
        result = json.loads(Path("out.json").read_text())
        assert result["mode"] == "vpu"
        ours, theirs = boxes(result["detections"]), boxes(facts["detections"])
        for some, others in ((ours, theirs), (theirs, ours)):
            assert [box for box in some if box.score >= clear and not any(agree(box, other) for other in others)] == []


def test_the_c_program_prints_the_person_and_drifts_without_a_flush(converted):
    def best_boxes(flag):
        with Board(model=converted("FastestDet"), input=outside("detectors/photos/astronaut.png")) as board:
            output = board.run(build(BRINGUP, arch="aarch64", flags=[flag])).stdout
        return re.findall(r"boxes\n +(.*)", output)

    right, drifted = best_boxes("-DUNCHANGED"), best_boxes("-DBUG_NO_FLUSH")
    assert right[0] == right[1] == drifted[0] != drifted[1]
    assert right[0].startswith("class 0 score 0.8")


def test_the_engine_of_fastestdet_is_under_half_of_818_kb(converted, cli):
    assert cli("model", "c", converted("FastestDet"), "-o", "engine").status == 0
    prefix = gnu_tool("aarch64", "gcc").removesuffix("gcc")
    subprocess.run(["make", "-C", "engine", f"CROSS_COMPILE={prefix}"], check=True, capture_output=True)
    assert Path("engine/engine.elf").stat().st_size < 409_000
