"""Runs the guide to embeddings, on the real model."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(1200)  # It embeds every text with two models.
def test_int8_keeps_its_recall_in_the_guide(tmp_path, monkeypatch, bin_dir):
    monkeypatch.setenv("PATH", str(bin_dir), prepend=os.pathsep)
    guide = Path(__file__).parents[2] / "client" / "python" / "examples" / "recall.py"
    output = subprocess.check_output([sys.executable, guide], cwd=tmp_path, text=True)
    rows = [line.strip("| ").split(" | ") for line in output.splitlines() if "×" in line]
    recalls = {name: float(recall) for name, _, _, recall, *_ in rows}
    assert min(recall for name, recall in recalls.items() if "int8" in name) >= 0.98
    assert 0.5 < recalls["bit"] < recalls["int4, one scale"] < recalls["int8, one scale"]
    [row] = (line for line in output.splitlines() if line.startswith("| 128 |"))
    _, sliced, unit_length, rescored = map(float, row.strip("| ").split(" | "))
    assert 0.5 < sliced < unit_length < rescored
    assert (tmp_path / "recall.png").read_bytes().startswith(b"\x89PNG")
