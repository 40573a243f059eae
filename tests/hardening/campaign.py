"""Fuzz one parser with atheris: ``python -m tests.hardening.campaign NAME FOLDER [libFuzzer's flags]``.

It goes on after a fault, and keeps the first input for each place that raised, in FOLDER.
"""

import os
import sys
import traceback
from pathlib import Path

import atheris

CAPS = ["-rss_limit_mb=2048", "-timeout=20", "-max_total_time=60", "-print_final_stats=1"]


def main(name, folder, *flags):
    with atheris.instrument_imports(include=["vpuemu", "vpumodel"], enable_loader_override=False):
        from tests.hardening.parsers import PARSERS, REFUSALS

        Path(folder, "corpus").mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        samples, parse = PARSERS[name]()

        def attempt(data):
            try:
                parse(data)
            except REFUSALS:
                pass
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                kept = Path(f"fault-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}")
                if not kept.exists():
                    kept.write_bytes(data)
                    kept.with_suffix(".txt").write_text(traceback.format_exc())

        for number, sample in enumerate(samples):
            Path("corpus", f"sample-{number}").write_bytes(sample)
            attempt(sample)  # What is imported on first use is instrumented too.
    atheris.Setup([sys.argv[0], "corpus", *CAPS, *flags], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
