from xml.etree import ElementTree

import pytest

from tests.cross import build
from tests.support import CLOCK_BEFORE_RESET, ONE_JOB, ONLY_A_WARNING


@pytest.mark.parametrize(
    ("text", "options", "cases", "failures"),
    [
        (ONE_JOB, [], 1, []),
        (CLOCK_BEFORE_RESET, [], 2, ["clock-before-reset"]),
        (ONLY_A_WARNING, [], 2, []),
        (ONLY_A_WARNING, ["--strict"], 2, ["reserved-bits"]),
        (ONE_JOB, ["--max-time", "1us"], 1, ["budget"]),
    ],
    ids=range(5),
)
def test_it_fails_exactly_when_the_run_does(cli, sequence, text, options, cases, failures):
    assert bool(cli("run", sequence(text), "--junit", "out.xml", *options).status) == bool(failures)
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert [failure.get("type") for failure in suite.iter("failure")] == failures
    assert (suite.get("tests"), suite.get("failures")) == (str(cases), str(len(failures)))


def test_a_guests_output_and_name_stay_text(cli, sequence):
    source = '#include <unistd.h>\nint main(void) { return write(1, "]]></a>&\\0\\33\\377", 11) != 11; }'
    program = sequence(build(source, arch="aarch64").read_bytes(), 'a "<b>" \N{SNOWMAN}')
    assert cli("run", program, "--junit", "out.xml").status == 0
    case = ElementTree.parse("out.xml").find("*/testcase")
    assert case.get("classname") == program.name
    assert case.findtext("system-out") == "]]></a>&\\x00\\x1b\N{REPLACEMENT CHARACTER}"
