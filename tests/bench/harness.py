"""Times our code beside its peers, and prints each ratio beside its target.

A section is a file `bench_NAME.py` in this folder with a function `run(bench)`:

    def run(bench):
        if bench.wants(work := "float32 -> int8, 256 MiB"):
            bench.compare(
                work,
                Side("quantwire", lambda: client.quantize(x, "int8", scale=0.1)),
                Side("ONNX Runtime", run_session, target=1.1),
                Side("numpy", one_liner),
                output="new",
                size=x.nbytes,
            )
        bench.record("server's peak memory", peak / MIB, "MiB", at_most=200)

The sides take turns within each round, and a ratio is the median of the rounds' own ratios, so a
machine that speeds up or slows down during the run treats them alike. Nothing is subtracted from a
time.

`output` says where every side of a row writes: into "new" memory that the call allocates, into
memory that it is "given", or to a "file".
"""

import hashlib
import math
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path

MIB = 1 << 20
ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = Path(os.environ.get("QUANTWIRE_BIN_DIR", ROOT / "build" / "bin"))

# Quicker calls are repeated until a sample lasts this long.
MIN_SAMPLE_SECONDS = 0.01
# Lets the last side's thread pool stop spinning before the next side starts.
PAUSE_SECONDS = 0.01


@dataclass
class Side:
    """One contender.

    `target` is the least that our speed may be, as a multiple of this peer's. `prepare` makes the
    arguments that each call uses up. A `self_timed` call returns the seconds that its work took, as
    one that runs another program must. A `yardstick`, such as the memory limit, is no way to do the
    work, and so never the fastest peer.
    """

    name: str
    call: Callable[[], object]
    target: float | None = None
    prepare: Callable[[], object] | None = None
    self_timed: bool = False
    yardstick: bool = False


class Command:
    """A program that writes `out`. Calling it gives the seconds of one run, and removes `out`.

    It is held to `cores`. `peaks` has the memory of each run, in bytes, and `digest` the hash of
    the file that the first one wrote.
    """

    def __init__(self, out, *arguments, cores=2):
        self.cores = cores
        self.out = out
        self.arguments = arguments
        self.peaks = []
        self.digest = None

    def __call__(self):
        # GNU time is a small parent: a child's peak would otherwise start from this process's.
        cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: self.cores]))
        command = ["taskset", "--cpu-list", cores, "time", "-f", "%M", *self.arguments]
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        self.peaks.append(int(done.stderr.split()[-1]) * 1024)
        if self.digest is None and self.out.is_file():
            self.digest = hashlib.sha256(self.out.read_bytes()).hexdigest()
        (shutil.rmtree if self.out.is_dir() else os.remove)(self.out)
        return seconds


def check_same_file(*commands):
    """Commands that have run must have done the same work."""
    digests = {command.digest for command in commands}
    if len(digests) != 1 or None in digests:
        raise RuntimeError(f"these wrote different files: {[c.arguments for c in commands]}")


@dataclass
class Row:
    work: str
    ours: str
    output: str = ""
    peer: str = ""
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    verdict: str = ""


def _sampler(side, repeat):
    """Warms a side up, and returns a function that gives its time in seconds."""
    if side.self_timed:
        return side.call

    def sample(repeats):
        seconds = 0.0
        for _ in range(repeats):
            if side.prepare:
                side.prepare()
            start = time.perf_counter()
            side.call()
            seconds += time.perf_counter() - start
        return seconds / repeats

    first = sample(1)
    warm = sample(1) if first < 10 * MIN_SAMPLE_SECONDS else first
    repeats = math.ceil(MIN_SAMPLE_SECONDS / warm) if repeat else 1
    return lambda: sample(repeats)


def _spread(samples):
    """Half the interquartile range, as a share of the median."""
    if len(samples) < 2:
        return "once"
    low, median, high = statistics.quantiles(samples, method="inclusive")
    return f"±{(high - low) / 2 / abs(median):.0%}"


def _describe(samples, size):
    seconds = statistics.median(samples)
    if size is not None:
        figure = f"{size / seconds / 1e9:.2f} GB/s"
    elif seconds < 1e-3:
        figure = f"{seconds * 1e6:.1f} us"
    else:
        figure = f"{seconds * 1e3:.1f} ms"
    return f"{figure} {_spread(samples)}"


class Bench:
    """Collects the rows of one run, and prints them as a Markdown table as they come."""

    def __init__(self, rows="", rounds=None):
        self.rows = []
        self._pattern = re.compile(rows)
        self._rounds = rounds

    def wants(self, work):
        """Whether `--rows` selects this work. Ask before preparing its data."""
        return self._pattern.search(work) is not None

    def measure(self, *sides, rounds=9, idle=None):
        """Each side's seconds per call, one sample for each round.

        With `idle`, a sample is one call after that many seconds of doing nothing.
        """
        samplers = [_sampler(side, repeat=idle is None) for side in sides]
        samples = [[] for _ in sides]
        for turn in range(self._rounds or rounds):
            for place in range(len(sides)):
                index = (turn + place) % len(sides)
                time.sleep(idle or PAUSE_SECONDS)
                samples[index].append(samplers[index]())
        return samples

    def compare(self, work, ours, *peers, output, size=None, rounds=9, idle=None):
        """Adds a row for each peer, and marks the fastest of several.

        With `size` in bytes it shows throughput, otherwise time.
        """
        if not self.wants(work):
            return
        our_times, *peer_times = self.measure(ours, *peers, rounds=rounds, idle=idle)
        timed = sorted(zip(peers, peer_times, strict=True), key=lambda p: statistics.median(p[1]))
        rivals = [peer for peer, _ in timed if not peer.yardstick]
        for peer, times in timed:
            if len(rivals) > 1 and peer is rivals[0]:
                peer = replace(peer, name=f"{peer.name}, the fastest")
            self.add_ratio(work, our_times, peer, times, size, output)

    def add_ratio(self, work, our_times, peer, times, size=None, output=""):
        """Adds a row from samples that `measure` took together."""
        ratios = [theirs / mine for theirs, mine in zip(times, our_times, strict=True)]
        ratio = statistics.median(ratios)
        row = Row(work, _describe(our_times, size), output, peer.name, _describe(times, size))
        row.ratio = f"{ratio:.2f} {_spread(ratios)}"
        if peer.target is not None:
            row.target = f"≥ {peer.target:.3g}"
            row.verdict = "met" if ratio >= peer.target else "MISSED"
        self._add(row)

    def record(self, work, value, unit="", *, at_least=None, at_most=None):
        """Adds a figure that the section measured itself, such as memory or a latency ratio."""
        if not self.wants(work):
            return
        row = Row(work, f"{value:.4g} {unit}".strip())
        if at_least is not None:
            row.target, row.verdict = f"≥ {at_least:g}", "met" if value >= at_least else "MISSED"
        elif at_most is not None:
            row.target, row.verdict = f"≤ {at_most:g}", "met" if value <= at_most else "MISSED"
        self._add(row)

    def begin(self, section):
        print(f"\n## {section}\n")
        self._print(Row("work", "ours", "output", "peer", "theirs", "ratio", "target", "verdict"))
        print("|---" * 8 + "|", flush=True)

    def _add(self, row):
        self.rows.append(row)
        self._print(row)

    @staticmethod
    def _print(row):
        cells = map(str.ljust, astuple(row), (64, 16, 6, 26, 16, 11, 6, 7))
        print("| " + " | ".join(cells) + " |", flush=True)
