"""Runs one ONNX operator in ONNX Runtime, on raw bytes where numpy lacks the type."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def onnx_type(dtype):
    name = {"float32": "FLOAT"}.get(dtype, dtype.replace("_", "").replace("1fn", "1").upper())
    return getattr(TensorProto, name)


def _session(graph, threads=1):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)], ir_version=13)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Otherwise its idle threads spin on the cores that the next contender needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def _operator(operator, source, target, shape, constants=(), threads=1, **attributes):
    """A session that runs `operator` from "x" to "y"."""
    names = [f"constant{i}" for i in range(len(constants))]
    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *names], ["y"], **attributes)],
        operator,
        [helper.make_tensor_value_info("x", onnx_type(source), shape)],
        [helper.make_tensor_value_info("y", onnx_type(target), shape)],
        list(map(numpy_helper.from_array, constants, names)),
    )
    return _session(graph, threads)


def bind(operator, x, source, out, target, *, shape=None, **options):
    """A call that runs `operator` from the memory of `x` into that of `out`."""
    shape = list(x.shape if shape is None else shape)
    session = _operator(operator, source, target, shape, **options)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, onnx_type(source), shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx_type(target), shape, out.ctypes.data)

    def call():
        session.run_with_iobinding(binding)
        return out

    call.input = x  # The binding holds only its address.
    return call


def _constants(dtype, scale, zero_point):
    scale = np.asarray(scale, np.float32)
    codes = helper.tensor_dtype_to_np_dtype(onnx_type(dtype))
    return scale, np.broadcast_to(zero_point, scale.shape).astype(codes)


def quantizer(x, out, dtype, scale, zero_point=0, **options):
    constants = _constants(dtype, scale, zero_point)
    return bind("QuantizeLinear", x, "float32", out, dtype, constants=constants, **options)


def allocating_quantizer(x, dtype, scale, **options):
    """As `quantizer`, with a new result from each call."""
    constants, feed = _constants(dtype, scale, 0), {"x": x}
    session = _operator("QuantizeLinear", "float32", dtype, x.shape, constants, **options)
    return lambda: session.run(["y"], feed)[0]


def dequantizer(codes, out, dtype, scale, zero_point=0, **options):
    constants = _constants(dtype, scale, zero_point)
    options.update(shape=out.shape, constants=constants)
    return bind("DequantizeLinear", codes, dtype, out, "float32", **options)


def quantize_dynamically(x):
    """The uint8 codes, the scale and the zero point of DynamicQuantizeLinear."""
    outputs = {"y": TensorProto.UINT8, "s": TensorProto.FLOAT, "z": TensorProto.UINT8}
    graph = helper.make_graph(
        [helper.make_node("DynamicQuantizeLinear", ["x"], list(outputs))],
        "DynamicQuantizeLinear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
    )
    return _session(graph).run(None, {"x": x})
