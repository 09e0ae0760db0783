"""Sends an array through a private server, and prints sizes, errors and speed."""

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import quantwire as qw

SAMPLE = Path(__file__).parent / "embeddings.npy"
TIMED_ELEMENTS = 16 << 20


def load(path: Path) -> NDArray[Any]:
    try:
        x: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        sys.exit(f"{path} is not a readable .npy file of numbers: {error}")
    if not x.size:
        sys.exit(f"{path} holds an empty array, so there is nothing to show")
    return x


def show_encodings(client: qw.Client, x: NDArray[Any]) -> None:
    encodings = {"int8, one scale": qw.Encoding("int8")}
    if x.ndim > 1:
        encodings["int8, a scale per row"] = qw.Encoding("int8", axis=0)
        encodings["uint8, a scale per column"] = qw.Encoding("uint8", axis=-1)
    sample = x[: max(len(x) // 8, 1)] if x.ndim else x
    if np.isfinite(sample).any():
        calibrated = client.calibrate(client.observe(sample), "int8")
        encodings["int8, calibrated on 1/8"] = calibrated
    if x.ndim:
        encodings["int4, blocks of 32"] = qw.Encoding("int4", axis=-1, block_size=32)
    encodings["float8_e4m3fn, one scale"] = qw.Encoding("float8_e4m3fn")

    row = "{:<27}{:>14}{:>9}{:>11}{:>10}{:>9}{:>7}".format
    print(row("encoding", "bytes", "smaller", "max error", "SQNR", "clipped", "NaN"))
    for name, encoding in encodings.items():
        q = client.quantize(x, encoding, measure_error=True)
        report = q.report
        assert report and report.error
        size = sum(array.nbytes for array in (q.data, q.scale, q.zero_point) if array is not None)
        sizes = f"{size:,}", f"{x.nbytes / size:.1f}x"
        errors = f"{report.error.max_error:.2g}", f"{report.error.sqnr:.1f} dB"
        print(
            row(name, *sizes, *errors, report.clipped_low + report.clipped_high, report.nan_count)
        )


def show_speed(client: qw.Client, x: NDArray[Any]) -> None:
    values = np.resize(x.flat[:TIMED_ELEMENTS].astype(np.float32), TIMED_ELEMENTS)
    scale = client.quantize(values, "int8").scale
    shared, out = client.empty(values.shape, "float32"), client.empty(values.shape, "int8")
    shared[:] = values

    def one_liner() -> NDArray[Any]:
        with np.errstate(all="ignore"):
            return np.clip(np.rint(values / scale), -128, 127).astype(np.int8)

    calls = {
        "quantwire, shared arrays": lambda: client.quantize(shared, "int8", scale=scale, out=out),
        "quantwire, ordinary arrays": lambda: client.quantize(values, "int8", scale=scale),
        "numpy, in this process": one_liner,
    }
    print(f"float32 to int8, on these values made up to {values.nbytes >> 20} MiB:")
    for name, call in calls.items():
        seconds = []
        for _ in range(5):
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        print(f"  {name:<28}{values.nbytes / statistics.median(seconds) / 1e9:6.2f} GB/s")
    if different := np.count_nonzero((out != one_liner()) & ~np.isnan(values)):
        sys.exit(f"{different:,} codes differ from numpy's")
    print("The codes equal numpy's.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=SAMPLE, help="an .npy file")
    path = parser.parse_args().file
    x = load(path)
    name = "Sentence embeddings from all-MiniLM-L6-v2" if path == SAMPLE else path
    try:
        with qw.Client.local() as client:
            server = client.capabilities()
            print(f"quantwire {server.version}, {server.isa}, {server.threads} threads")
            print(f"{name}: {x.dtype.name} {list(x.shape)}, {x.nbytes:,} bytes\n")
            show_encodings(client, x)
            print()
            show_speed(client, x)
    except qw.Error as error:
        sys.exit(f"{name}: {error}")


if __name__ == "__main__":
    main()
