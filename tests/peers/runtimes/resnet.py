"""ResNet-18 with its ImageNet weights, as a float model for LiteRT and one for ONNX Runtime."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

SIDE, CLASSES = 224, 1000


def _build(graph, x):
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def conv(x, name, norm, stride=1, relu=False):
        """With the batch norm that follows it folded in."""
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        kernel = weights[f"{name}.weight"] * gain[:, None, None, None]
        return graph.conv(x, kernel, bias, stride, relu)

    x = graph.max_pool(conv(x, "conv1", "bn1", 2, relu=True))
    for block in (f"layer{layer}.{i}" for layer in (1, 2, 3, 4) for i in (0, 1)):
        halves = f"{block}.downsample.0.weight" in weights
        y = conv(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1, relu=True)
        if halves:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = graph.add_and_relu(x, conv(y, f"{block}.conv2", f"{block}.bn2"))
    return graph.classify(x, weights["fc.weight"], weights["fc.bias"])


class _Onnx:
    def __init__(self):
        self.nodes, self.constants = [], []

    def node(self, operator, *inputs, **attributes):
        def name(value):
            if isinstance(value, str):
                return value
            self.constants.append(numpy_helper.from_array(value, f"w{len(self.constants)}"))
            return self.constants[-1].name

        output = f"x{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, list(map(name, inputs)), [output], **attributes)
        )
        return output

    def conv(self, x, kernel, bias, stride, relu):
        pads = [kernel.shape[-1] // 2] * 4
        x = self.node("Conv", x, kernel, bias, strides=[stride] * 2, pads=pads)
        return self.node("Relu", x) if relu else x

    def max_pool(self, x):
        return self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def add_and_relu(self, x, y):
        return self.node("Relu", self.node("Add", x, y))

    def classify(self, x, matrix, bias):
        features = self.node("Flatten", self.node("GlobalAveragePool", x))
        return self.node("Gemm", features, matrix, bias, transB=1)


def onnx_model():
    """It takes "image", in NCHW."""
    graph = _Onnx()
    logits = _build(graph, "image")
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("image", [1, 3, SIDE, SIDE]), (logits, [1, CLASSES]))
    ]
    whole = helper.make_graph(graph.nodes, "resnet18", *ends, graph.constants)
    return helper.make_model(whole, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


class _Tflite:
    RELU = schema.ActivationFunctionType.RELU
    VALID = schema.Padding.VALID

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], operators=[])
        self.codes, self.buffers = [], [schema.BufferT()]

    def tensor(self, shape, constant=None):
        tensor = schema.TensorT(shape=list(shape), name=f"x{len(self.graph.tensors)}")
        if constant is not None:
            tensor.type = getattr(schema.TensorType, constant.dtype.name.upper())
            tensor.buffer = len(self.buffers)
            self.buffers.append(schema.BufferT(data=np.frombuffer(constant.tobytes(), np.uint8)))
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def node(self, operator, shape, inputs, options):
        if (code := getattr(schema.BuiltinOperator, operator)) not in self.codes:
            self.codes.append(code)
        inputs = [x if isinstance(x, int) else self.tensor(x.shape, x) for x in inputs]
        output = self.tensor(shape)
        kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self.graph.operators.append(
            schema.OperatorT(self.codes.index(code), inputs, [output], kind, options)
        )
        return output

    def slide(self, operator, x, window, stride, channels, constants, options):
        """Pads evenly, as PyTorch does and LiteRT's own padding does not."""
        _, side, _, depth = self.graph.tensors[x].shape
        if margin := window // 2:
            side += 2 * margin
            pads = np.int32([[0, 0], [margin] * 2, [margin] * 2, [0, 0]])
            x = self.node("PAD", [1, side, side, depth], [x, pads], schema.PadOptionsT())
        side = (side - window) // stride + 1
        options.padding, options.strideW, options.strideH = self.VALID, stride, stride
        return self.node(operator, [1, side, side, channels or depth], [x, *constants], options)

    def conv(self, x, kernel, bias, stride, relu):
        options = schema.Conv2DOptionsT(fusedActivationFunction=self.RELU if relu else 0)
        constants = [kernel.transpose(0, 2, 3, 1), bias]
        return self.slide("CONV_2D", x, kernel.shape[-1], stride, len(bias), constants, options)

    def max_pool(self, x):
        options = schema.Pool2DOptionsT(filterWidth=3, filterHeight=3)
        return self.slide("MAX_POOL_2D", x, 3, 2, None, [], options)

    def add_and_relu(self, x, y):
        options = schema.AddOptionsT(fusedActivationFunction=self.RELU)
        return self.node("ADD", self.graph.tensors[x].shape, [x, y], options)

    def classify(self, x, matrix, bias):
        x = self.node("MEAN", [1, matrix.shape[1]], [x, np.int32([1, 2])], schema.ReducerOptionsT())
        options = schema.FullyConnectedOptionsT()
        return self.node("FULLY_CONNECTED", [1, CLASSES], [x, matrix, bias], options)


def tflite_model():
    """The bytes of a model that takes NHWC."""
    built = _Tflite()
    built.graph.inputs = [built.tensor([1, SIDE, SIDE, 3])]
    built.graph.outputs = [_build(built, built.graph.inputs[0])]
    codes = [schema.OperatorCodeT(code, builtinCode=code) for code in built.codes]
    model = schema.ModelT(3, codes, [built.graph], buffers=built.buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
