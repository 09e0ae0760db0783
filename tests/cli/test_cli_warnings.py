"""Results that are likely not what the user meant."""

import json
import os

import ml_dtypes
import numpy as np
import pytest
from tensor_files import llama, load, save, save_model


@pytest.fixture(params=["embedded", "served"])
def where(request, server):
    return f"--server {server.address}" if request.param == "served" else ""


def test_values_that_become_infinite_are_counted_and_warned_of_once(quantwire, where):
    large = np.float32([70000, -70000, np.inf, 1])
    save("w.safetensors", {"a": large, "b": large[:1], "tame": large[2:]})
    cast = f"cast w.safetensors h.safetensors --to float16 --force {where}"
    (warning,) = quantwire.warnings(cast)
    assert warning.startswith('tensor "a" and 1 more: some finite values are too large for float16')
    tensors = json.loads(quantwire.start(f"{cast} --json").communicate()[0])["tensors"]
    assert [tensor["overflow_count"] for tensor in tensors] == [2, 1, 0]
    assert "0 clipped high, 0 NaN, 3 overflowed" in quantwire.start(cast).communicate()[0]
    assert quantwire.warnings(f"{cast} --include tame") == []


def test_computed_groups_of_one_value_are_warned_of(quantwire, where):
    x = np.float32([[0.5, -1, 2], [1, 3, -4]])
    np.save("one.npy", x[:1])
    np.save("two.npy", x)
    flags = f"--to int8 --profile sentence-transformers --axis 1 --force {where}"
    for command in "quantize {}.npy q.npy", "compare {}.npy", "calibrate {}.npy e.json":
        given = flags.replace("--force", "") if "compare" in command else flags
        (warning,) = quantwire.warnings(f"{command.format('one')} {given}")
        assert "one value" in warning
        assert quantwire.warnings(f"{command.format('two')} {given}") == []
    assert quantwire.warnings(f"quantize one.npy q.npy --encoding e.json --force {where}") == []


@pytest.mark.parametrize("scheme", ["fp8_dynamic", "w8a8", "w4a16"])
def test_a_checkpoints_codes_are_not_passed_off_as_values(quantwire, scheme):
    save_model("model", llama(layers=1))
    quantwire(f"quantize model out --scheme {scheme}")
    shard = "out/model.safetensors"
    for command in [
        f"cast {shard} o.safetensors --to bfloat16 --force",
        f"calibrate {shard} e.json --to int8 --force",
        f"compare {shard} --to int8",
        f"inspect {shard}",
    ]:
        (warning,) = quantwire.warnings(f"{command} --include *")
        assert "not as the weights that they stand for" in warning
        assert quantwire.warnings(f"{command} --include lm_head.weight") == []
    assert quantwire.warnings("inspect out") == quantwire.warnings("inspect model") == []


def test_codes_are_known_by_their_scales_or_by_the_config(quantwire):
    codes = {"fc.weight": np.ones((2, 2), ml_dtypes.float8_e4m3fn)}
    cast = "cast model/model.safetensors o.safetensors --to float32 --force"
    save_model("model", codes, quantization_config={"quant_method": "fp8"})
    assert len(quantwire.warnings(cast)) == 1
    os.remove("model/config.json")
    assert quantwire.warnings(cast) == []
    save("model/model.safetensors", codes | {"fc.scale_weight": np.float32([3])})
    assert len(quantwire.warnings(cast)) == 1
    assert load("o.safetensors")["fc.weight"].tolist() == [[1, 1], [1, 1]]
    given = "dequantize model/model.safetensors y.npy --include fc.weight --scale 3"
    assert quantwire.warnings(given) == []
