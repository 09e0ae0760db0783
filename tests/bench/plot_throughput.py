"""Draws throughput against tensor size, for each backend and peer, and prints the figures."""

import argparse
import statistics

from bench_embedded import ENCODING
from bench_python import SCALE, gaussian, shared_call
from formulas import quantizing_anew, quantizing_into
from harness import ROOT, Bench, Side
from matplotlib.figure import Figure

import quantwire as qw
from conftest import Server

SIZES = [1 << exponent for exponent in range(10, 31, 2)]
OURS = {
    "quantwire, embedded": "#0a8754",
    "quantwire, shared arrays, given output": "#0b5cad",
    "quantwire, ordinary arrays": "#2ba3d9",
    "quantwire, stream over TCP": "#7b52ab",
}
PEERS = {
    "ONNX Runtime": "#c2410c",
    "ONNX Runtime, given output": "#7c2d12",
    "PyTorch": "#d9a400",
    "numpy": "#6b7280",
}


def label(size):
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def measure(embedded, sidecar, remote, size):
    """Each contender's GB/s."""
    x = gaussian(size)
    ours = (
        lambda: embedded.quantize(x, ENCODING),
        shared_call(sidecar, x),
        lambda: sidecar.quantize(x, "int8", scale=SCALE),
        lambda: remote.quantize(x, "int8", scale=SCALE),
    )
    calls = dict(zip(OURS, ours, strict=True))
    threads = sidecar.capabilities().threads
    calls |= quantizing_anew(x, SCALE, threads, compile=False)
    calls["ONNX Runtime, given output"] = quantizing_into(x, SCALE, threads, False)["ONNX Runtime"]
    sides = (Side(name, call) for name, call in calls.items())
    samples = Bench().measure(*sides, rounds=9 if size < 1 << 28 else 3)
    return {name: size / statistics.median(s) / 1e9 for name, s in zip(calls, samples, strict=True)}


def draw(rows, server, path):
    figure = Figure(figsize=(8, 4.4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for name, colour in (OURS | PEERS).items():
        style = {"marker": "o", "markersize": 4, "linewidth": 2} if name in OURS else {"ls": "--"}
        legend = name if name in OURS else f"{name}, in process"
        axes.loglog(SIZES, [row[name] for row in rows], color=colour, label=legend, **style)
    axes.set_title(
        f"float32 to int8 from Python, whole call ({server.threads} threads, {server.isa})"
    )
    axes.set(xlabel="input size", ylabel="GB/s")
    axes.set_xticks(SIZES, [label(size) for size in SIZES], fontsize=8)
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", ncols=2, fontsize=9)
    figure.savefig(path)


def in_process_wins(rows, ours, peer):
    """The sizes at which a peer is quicker: all below the one from which we stay ahead."""
    first = max((i for i, row in enumerate(rows) if row[ours] < row[peer]), default=-1) + 1
    if first == len(SIZES):
        return f"still at {label(SIZES[-1])}"
    return f"below {label(SIZES[first])}" if first else "never"


def main():
    parser = argparse.ArgumentParser(prog="./dev plot", description=__doc__)
    parser.add_argument("path", nargs="?", default=ROOT / "docs" / "throughput.png")
    path, names, rows = parser.parse_args().path, [*OURS, *PEERS], []
    print("| GB/s | " + " | ".join(names) + " |\n" + "|---" * (len(names) + 1) + "|")
    server = Server()
    try:
        with qw.Client(server.unix_address) as sidecar, qw.Client(server.address) as remote:
            embedded = qw.Client.embedded(sidecar.capabilities().threads)
            for size in SIZES:
                rows.append(measure(embedded, sidecar, remote, size))
                figures = (f"{rows[-1][name]:.3g}" for name in names)
                print(f"| {label(size)} | " + " | ".join(figures) + " |", flush=True)
            draw(rows, sidecar.capabilities(), path)
    finally:
        server.stop()
    print("\nA peer in process is quicker")
    for ours in OURS:
        verdicts = (f"{peer} {in_process_wins(rows, ours, peer)}" for peer in PEERS)
        print(f"  than {ours}: with {', '.join(verdicts)}")


if __name__ == "__main__":
    main()
