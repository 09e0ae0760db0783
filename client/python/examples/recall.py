"""Embeds real texts, and compares encodings by size and by recall@10 against float32.

The texts are docstrings of this Python's standard library, written by its contributors (PSF
licence). The models are all-MiniLM-L6-v2, by the Sentence Transformers project, and for shorter
vectors mxbai-embed-xsmall-v1, by Mixedbread (both Apache-2.0).
"""

import argparse
import ast
import random
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import quantwire as qw

Array = NDArray[Any]

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MATRYOSHKA_MODEL = "mixedbread-ai/mxbai-embed-xsmall-v1"
WIDTHS = (384, 256, 128, 64)
TEXTS, MIN_TEXTS = 4000, 100
PACKAGES = ("asyncio", "collections", "email", "http", "importlib", "logging", "unittest", "xml")
NEIGHBOURS, SHORTLIST = 10, 40

# An encoding, and whether a dot product of two vectors' codes ranks as one of their values does.
ENCODINGS = {
    "float16": (qw.Encoding("float16"), False),
    "int8, one scale": (qw.Encoding("int8"), True),
    "int8, a scale per row": (qw.Encoding("int8", axis=0), False),
    "uint8, a range per dimension": (qw.Encoding("uint8", axis=1, profile="faiss"), False),
    "float8_e4m3fn, one scale": (qw.Encoding("float8_e4m3fn"), True),
    "int4, one scale": (qw.Encoding("int4"), True),
    "int4, blocks of 32": (
        qw.Encoding("int4", axis=1, block_size=32, scale_dtype="float16"),
        False,
    ),
    "bit": (qw.Encoding("bit"), True),
}


class Row(NamedTuple):
    """Bytes for each vector, and the recall of three ways to search."""

    name: str
    size: float
    decoded: float
    on_codes: float | None
    rescored: float


def docstrings() -> list[str]:
    """The first paragraphs of the standard library's docstrings, none twice."""
    library = Path(sysconfig.get_path("stdlib"))
    paths = [
        *library.glob("*.py"),
        *(p for name in PACKAGES for p in library.glob(f"{name}/**/*.py")),
    ]
    texts = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                words = (ast.get_docstring(node) or "").partition("\n\n")[0].split()
                if len(words) >= 5:
                    texts.add(" ".join(words))
    return random.Random(0).sample(sorted(texts), min(TEXTS, len(texts)))


def read_texts(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        sys.exit(f"{path} is not a readable UTF-8 file: {error}")
    texts = sorted({line.strip() for line in lines} - {""})
    if len(texts) < MIN_TEXTS:
        sys.exit(f"{path} has {len(texts)} different lines, but needs {MIN_TEXTS}")
    return random.Random(0).sample(texts, min(TEXTS, len(texts)))


def nearest(queries: Array, vectors: Array, count: int) -> Array:
    return np.argsort(-(queries @ vectors.T), axis=1, kind="stable")[:, :count]


def recall(found: Array, truth: Array) -> float:
    return float((found[:, :, None] == truth[:, None, :]).any(axis=1).mean())


def compare(client: qw.Client, embeddings: Array) -> list[Row]:
    """Searches the rest with one eighth of the vectors, which calibration never sees."""
    queries, vectors = np.split(embeddings, [len(embeddings) // 8])
    truth = nearest(queries, vectors, NEIGHBOURS)
    rows = []
    for name, (encoding, comparable) in ENCODINGS.items():
        if name.endswith("one scale"):
            encoding = client.calibrate(client.observe(vectors), encoding, method="mse")
        q = client.quantize(vectors, encoding)
        values = client.dequantize(q)
        on_codes = None
        if comparable:
            query_values = client.dequantize(client.quantize(queries, encoding))
            on_codes = recall(nearest(query_values, values, NEIGHBOURS), truth)
        # Scoring a shortlist again in float32 finds every true neighbour that is on it.
        shortlist = nearest(queries, values, SHORTLIST)
        decoded, rescored = recall(shortlist[:, :NEIGHBOURS], truth), recall(shortlist, truth)
        rows.append(Row(name, len(q.to_bytes()) / len(vectors), decoded, on_codes, rescored))
    return rows


def shorten(client: qw.Client, embeddings: Array) -> dict[int, list[float]]:
    """For each width, the recall of int8: sliced, at unit length too, and that rescored."""
    queries, vectors = np.split(embeddings, [len(embeddings) // 8])
    truth = nearest(queries, vectors, NEIGHBOURS)
    rows: dict[int, list[float]] = {}
    for width in WIDTHS:
        rows[width] = []
        for unit_length in (False, True):
            cut: dict[str, Any] = {"size": (len(vectors), width), "unit_length": unit_length}
            encoding = client.calibrate(client.observe(vectors, **cut), "int8", method="mse")
            values = client.dequantize(client.quantize(vectors, encoding, **cut))
            shortlist = nearest(queries[:, :width], values, SHORTLIST)
            rows[width].append(recall(shortlist[:, :NEIGHBOURS], truth))
        rows[width].append(recall(shortlist, truth))
    return rows


def print_table(rows: list[Row], float_size: int) -> None:
    print(f"| encoding | bytes | smaller | float query | codes only | top {SHORTLIST} rescored |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, size, *recalls in rows:
        figures = " | ".join("" if value is None else f"{value:.3f}" for value in recalls)
        print(f"| {name} | {size:.0f} | {float_size / size:.1f}× | {figures} |")


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.4), dpi=120, layout="constrained")
    sizes, recalls = figure.subplots(1, 2, sharey=True, width_ratios=(1, 2))
    names = [row.name for row in rows]
    sizes.bar_label(
        sizes.barh(names, [row.size for row in rows], 0.5, color="#9ca3af"), fmt=" %.0f"
    )
    sizes.set(xlabel="bytes a vector", xlim=(0, 1.25 * max(row.size for row in rows)))
    sizes.invert_yaxis()
    for field, label, marker, colour in (
        ("rescored", f"top {SHORTLIST} rescored", "|", "#15803d"),
        ("decoded", "float query", "o", "#0b5cad"),
        ("on_codes", "codes only", "x", "#c2410c"),
    ):
        values = np.array([getattr(row, field) for row in rows], float)
        recalls.scatter(values, names, 60, colour, marker=marker, label=label, zorder=2)
    recalls.set(xlabel=f"recall@{NEIGHBOURS} against float32")
    recalls.grid(alpha=0.3)
    recalls.legend(loc="upper left")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev guide", description=__doc__)
    parser.add_argument("--texts", type=Path, metavar="FILE", help="your own, one on each line")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", default=Path("recall.png"))
    options = parser.parse_args()
    texts = read_texts(options.texts) if options.texts else docstrings()

    from sentence_transformers import SentenceTransformer

    embeddings = SentenceTransformer(MODEL, device="cpu").encode(texts)
    nested = SentenceTransformer(MATRYOSHKA_MODEL, device="cpu").encode(
        texts, normalize_embeddings=True
    )
    with qw.Client.local() as client:
        rows, shorter = compare(client, embeddings), shorten(client, nested)
    print(f"recall@{NEIGHBOURS} on {len(texts):,} texts, of which one in eight is a query:\n")
    print_table(rows, embeddings[0].nbytes)
    print(f"\nand of the first values of {MATRYOSHKA_MODEL}'s vectors, in int8:\n")
    print(f"| `size`, and bytes | sliced | with `unit_length` | top {SHORTLIST} rescored |")
    print("|--:|--:|--:|--:|")
    for width, recalls in shorter.items():
        print(f"| {width} | {' | '.join(f'{value:.3f}' for value in recalls)} |")
    draw(rows, options.plot)
    print(f"\nThe plot is in {options.plot}.")


if __name__ == "__main__":
    main()
