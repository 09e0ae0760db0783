"""Results that are likely not what the user meant."""

import os

import ml_dtypes
import numpy as np
import pytest
from tensor_files import llama, load, save, save_model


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
        "inspect out",
    ]:
        (warning,) = quantwire.warnings(f"{command} --include *")
        assert "not as the weights that they stand for" in warning
        assert quantwire.warnings(f"{command} --include lm_head.weight") == []
    assert len(quantwire.warnings("inspect out")) == 1
    assert quantwire.warnings("inspect model") == []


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
