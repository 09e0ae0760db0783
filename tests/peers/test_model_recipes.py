"""Runs the recipes for int8 models as they are written, on ResNet-18 and a photograph.

Each runtime's own quantizer makes the model. Its form with float ends, in which the runtime
quantizes the input and decodes the output itself, is what the recipe has to equal.
"""

import re
from pathlib import Path

import matplotlib.cbook
import numpy as np
import onnx
import onnxruntime
import pytest
import samples
from ai_edge_litert._pywrap_tensorflow_lite_calibration_wrapper import CalibrationWrapper
from ai_edge_litert.interpreter import Interpreter
from onnxruntime import quantization
from PIL import Image
from runtimes import litert, ort, resnet

import quantwire as qw

RECIPES = Path(__file__).parents[2] / "docs" / "recipes.md"
MEAN, STD = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
# ImageNet's class for the photograph, of Grace Hopper.
MILITARY_UNIFORM = 652


@pytest.fixture(scope="module")
def frame():
    with matplotlib.cbook.get_sample_data("grace_hopper.jpg") as file:
        return np.asarray(Image.open(file).resize((resnet.SIDE, resnet.SIDE)))


@pytest.fixture(scope="module")
def values(frame):
    """The model's float input, in NHWC."""
    return (frame[None].astype(np.float32) - MEAN) / STD


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture
def recipe(client, frame, folder, monkeypatch):
    """`recipe(heading)` runs the code under it, and gives its variables."""
    monkeypatch.chdir(folder)

    def run(heading):
        names = {"qw": qw, "c": client, "frame": frame, "mean": MEAN, "std": STD}
        [section] = (s for s in RECIPES.read_text().split("\n## ") if s.startswith(heading))
        [code] = re.findall(r"^```python\n(.*?)^```", section, re.M | re.S)
        exec(code, names)
        return names

    return run


@pytest.fixture(scope="module")
def tflite_with_float_ends(values, folder):
    """Leaves the form with int8 ends in model.tflite."""
    floats = resnet.tflite_model()

    def quantized(ends):
        calibrator = CalibrationWrapper(floats, [], [])
        calibrator.Prepare()
        calibrator.FeedTensor([values])
        end, codes, bias = (np.dtype(dtype).num for dtype in (ends, np.int8, np.int32))
        return calibrator.QuantizeModel(end, end, False, codes, bias, False, False)

    (folder / "model.tflite").write_bytes(quantized(np.int8))
    return quantized(np.float32)


@pytest.fixture(scope="module")
def onnx_with_float_ends(values, folder):
    class Samples(quantization.CalibrationDataReader):
        def __init__(self):
            self._left = [{"image": values.transpose(0, 3, 1, 2)}]

        def get_next(self):
            return self._left.pop() if self._left else None

    onnx.save(resnet.onnx_model(), folder / "floats.onnx")
    quantization.quantize_static(folder / "floats.onnx", folder / "model.onnx", Samples())
    return folder / "model.onnx"


def test_the_litert_recipe_equals_the_runtime(recipe, same, values, tflite_with_float_ends):
    ours = recipe("A LiteRT model")
    interpreter = Interpreter(model_content=tflite_with_float_ends)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
    interpreter.invoke()
    logits = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    same("ai-edge-litert", ours["logits"], logits)
    assert MILITARY_UNIFORM in ours["logits"].argsort()[0, -3:]

    q = ours["q"]
    assert q.data.dtype == np.int8
    target = {"dtype": "int8", "scale": q.scale, "zero_point": q.zero_point}
    same("ai-edge-litert", q.data, litert.convert(values, {"dtype": "float32"}, target, "xnnpack"))


@pytest.mark.usefixtures("tflite_with_float_ends")
def test_only_the_recipes_profile_gives_a_default_interpreters_ties(
    recipe, client, same, rng, note
):
    encoding = recipe("A LiteRT model")["q"].encoding
    steps = samples.ties(samples.levels("int8"), rng) - encoding.zero_point
    x = samples.beside(steps * encoding.scale, rng)
    target = {"dtype": "int8", "scale": encoding.scale, "zero_point": encoding.zero_point}
    theirs = litert.convert(x, {"dtype": "float32"}, target, "xnnpack")
    same("ai-edge-litert", client.quantize(x, encoding).data, theirs)
    share = np.mean(client.quantize(x, encoding, profile="litert").data != theirs)
    note("near-ties on which litert differs from a default interpreter", share)
    assert share > 0.01


def test_the_onnx_recipe_equals_the_runtime(recipe, same, values, onnx_with_float_ends):
    ours, planes = recipe("An ONNX model"), np.ascontiguousarray(values.transpose(0, 3, 1, 2))
    [logits] = onnxruntime.InferenceSession(onnx_with_float_ends).run(None, {"image": planes})
    same("onnxruntime", ours["logits"], logits)
    assert MILITARY_UNIFORM in ours["logits"].argsort()[0, -3:]

    q = ours["q"]
    assert q.data.dtype == np.int8
    theirs = ort.quantizer(planes, np.empty_like(q.data), "int8", q.scale, q.zero_point)()
    same("onnxruntime", q.data, theirs)
