"""Runs the benchmark sections in this folder. A missed target is reported, and is no failure."""

import argparse
import importlib
import sys
from pathlib import Path

from harness import ROOT, Bench


def main():
    sys.path.append(str(ROOT / "tests"))  # For the drivers in peers/.
    importlib.import_module("conftest")  # Tells the client where the built engine is.
    known = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(known))
    parser.add_argument("--rows", default="", metavar="REGEX", help="only work that matches")
    parser.add_argument("--rounds", type=int, metavar="N", help="samples of each side")
    options = parser.parse_args()
    for section in set(options.sections) - set(known):
        parser.error(f"no section {section!r}: choose from {', '.join(known)}")

    bench = Bench(options.rows, options.rounds)
    for section in options.sections or known:
        bench.begin(section)
        importlib.import_module(f"bench_{section}").run(bench)
    if not bench.rows:
        parser.error(f"no work matches {options.rows!r}")
    verdicts = [row.verdict for row in bench.rows]
    print(f"\nTargets met: {verdicts.count('met')}; missed: {verdicts.count('MISSED')}.")


if __name__ == "__main__":
    main()
