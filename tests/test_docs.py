"""The manual is true: generated pages are current, and its examples run."""

import re
from pathlib import Path

import pytest

from docs import generate

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_PAGES = [
    "docs/testing-a-driver.md",
    "docs/production.md",
    "docs/fuzzing.md",
    "docs/protected-models.md",
    "docs/debugging.md",
    "docs/npu.md",
    "README.md",
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", generate.PAGES)
def test_a_generated_page_is_current(page):
    assert (generate.FOLDER / page).read_text() == generate.render(page), "run `make docs`"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {
        page: {(page.parent / link).resolve() for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())}
        for page in PAGES
    }
    assert [path for paths in linked.values() for path in paths if not path.exists()] == []
    assert linked[PAGES[0]] >= set(PAGES[1:])


def test_the_example_tests_pass(pytester):
    source = "\n".join(text for page in TESTED_PAGES for text in blocks(page, "python"))
    pytester.makepyfile(test_examples=source)
    outcomes = pytester.runpytest_subprocess("-p", "no:hypothesispytest").parseoutcomes()
    assert list(outcomes) == ["passed"] and outcomes["passed"] >= source.count("def test_")


def test_the_example_sequence_runs_clean(cli, sequence):
    (text,) = blocks("docs/file-formats.md", "seq")
    finished = cli("run", sequence(text), "--strict")
    assert finished.status == 0 and "1 job" in finished.stderr


def test_the_tutorial_gets_a_device_under_test_in_under_40_lines(cli, pytester):
    page = "docs/your-own-hardware.md"
    texts = [*blocks(page, "systemrdl"), *blocks(page, "python"), *blocks(page, "toml")]
    for name, text in zip(("timer.rdl", "timer.py", "test_timer.py", "board.toml"), texts, strict=True):
        Path(name).write_text(text)
    generate_command, test_command = blocks(page, "sh")[0].splitlines()
    assert cli(*generate_command.split()[1:]).status == 0
    assert pytester.runpytest_subprocess(*test_command.split()[1:]).parseoutcomes() == {"passed": 1}
    assert "".join(texts).count("\n") < 40


def test_the_first_bring_up_goes_as_told(cli, sequence):
    wrong, mended, job = (cli("run", sequence(text)) for text in blocks("docs/first-bring-up.md", "seq"))
    assert (wrong.status, mended.status, job.status) == (1, 0, 0)
    assert "bringup.seq:1: error" in wrong.stderr and "[clock-before-reset]" in wrong.stderr and "1 job" in job.stderr
