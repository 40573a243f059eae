"""Bugs to plant, one at a time: what the fuzzer should call each, the sound text, and the text that replaces it."""

import shutil
from pathlib import Path

from tests.cross import build

PLANTED = Path(__file__).parent / "planted"

MODEL_BUGS = {
    "empty-pop": ("exception", "self.state.fifo.pop(0) if self.state.fifo else 0", "self.state.fifo.pop(0)"),
    "one-too-many": ("invariant", "len(self.state.fifo) < DEPTH", "len(self.state.fifo) <= DEPTH"),
    "divide-by-zero": ("exception", "max(regs.DIVIDER.value, 1)", "regs.DIVIDER.value"),
    "abort-keeps-timer": ("exception", "self.cancel(self.finish)", "pass"),
    "abort-stays-busy": (
        "invariant",
        "self.regs.STATE.BUSY, self.state.job = 0, ()\n        elif",
        "self.state.job = ()\n        elif",
    ),
    "second-go": ("exception", " and not self.state.job", ""),
    "endless-fill": ("hang", ' or b"\\0"', ""),
    "reset-keeps-key": (
        "reset",
        "self.reset()",
        "kept = self.state.unlocked; self.reset(); self.state.unlocked = kept",
    ),
    "reset-keeps-done": (
        "reset",
        "self.reset()",
        "kept = self.regs.STATUS.DONE; self.reset(); self.regs.STATUS.DONE = kept",
    ),
    "hidden-count": (
        "replay",
        "self.regs.STATUS.DONE = 1",
        "self.n = getattr(self, 'n', 0) + 1; self.regs.STATUS.DONE = self.n % 2",
    ),
    "host-chance": ("replay", "self.after(1000 +", "self.after(__import__('random').randrange(1, 10**6) +"),
    "byte-sum": ("exception", "sum(self.state.fifo) & 0xFFFF", "bytes([sum(self.state.fifo)])[0] & 0xFFFF"),
}

DRIVER_BUGS = {
    "no-timeout": ("hang", "for (int waited = 0; waited < 50; waited++)", "for (;;)"),
    "fixed-sleep": ("finding", "uint32_t status = await_end();", "uint32_t status = (usleep(3500), DONE);"),
    "no-upper-limit": ("crash", "count < 0 || count > 1024", "count < 0"),
    "no-lower-limit": ("crash", "count < 0 || count > 1024", "count > 1024"),
    "small-array": ("crash", "if (i < KEPT)", ""),
    "no-clipping": ("crash", "heat[clip(box->y2)]", "heat[(int)box->y2]"),
    "empty-box": ("crash", "if (box->x2 <= box->x1)\n            continue;", "assert(box->x2 > box->x1);"),
    "retry-without-reset": ("finding", "    power_up();\n}", "}"),
    "retry-without-flush": (
        "finding",
        "            recover();\n",
        "            if (status == ERROR) REG(START) = GO;\n            recover();\n",
    ),
    "retry-unsettled": (
        "finding",
        "    power_up();\n}",
        "REG(RSTN) = 0, REG(RSTN) = 1, REG(CLK_EN) = 1; configure(); }",
    ),
    "retry-unconfigured": (
        "finding",
        "    power_up();\n}",
        "REG(RSTN) = 0, REG(RSTN) = 1, REG(CLK_EN) = 1; usleep(1000); }",
    ),
    "retry-clock-first": ("finding", "    power_up();\n}", "REG(RSTN) = 0, REG(CLK_EN) = 1; power_up(); }"),
}


def planted(text, sound, faulty):
    assert text.count(sound) == 1
    return text.replace(sound, faulty)


def mailbox_board(folder, bug=None):
    shutil.copytree(PLANTED, folder, dirs_exist_ok=True)
    model = folder / "mailbox.py"
    if bug:
        model.write_text(planted(model.read_text(), *MODEL_BUGS[bug][1:]))
    return folder / "board.toml"


def driver(bug=None, arch="aarch64", change=()):
    text = (PLANTED / "driver.c").read_text()
    change = DRIVER_BUGS[bug][1:] if bug else change
    return build(planted(text, *change) if change else text, arch=arch, flags=["-fstack-protector-all", "-UNDEBUG"])


def stop_at_first_failure(result):
    if result.failures:
        raise KeyboardInterrupt
