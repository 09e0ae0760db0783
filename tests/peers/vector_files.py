"""The lines of tests/vectors/, whose README gives their fields."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np


def vector(package, op, x, source, y, target, shape=None, by=None, **more):
    return {
        "name": f"{more.get('profile', package)}-{op}-{source['dtype']}-{target['dtype']}",
        "by": by or f"{package} {version(package)}",
        "op": op,
        "shape": list(shape or x.shape),
        "from": source,
        "to": target,
        **more,
        "input": x.tobytes().hex(),
        "expected": y.tobytes().hex(),
    }


def write(name, make):
    """Writes the vectors that `make(rng)` yields."""
    with (Path(__file__).parents[1] / "vectors" / f"{name}.jsonl").open("w") as file:
        for number, one in enumerate(make(np.random.default_rng(0))):
            one["name"] += f"-{number}"
            print(json.dumps(one, separators=(",", ":")), file=file)
