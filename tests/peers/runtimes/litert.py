"""Runs one QUANTIZE or DEQUANTIZE operator in LiteRT, on the kernels of the caller's choice."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

KERNELS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.BUILTIN,
}


def _tensor(shape, dtype, scale=None, zero_point=0, axis=0):
    tensor = schema.TensorT()
    tensor.shape = list(shape)
    tensor.type = getattr(schema.TensorType, dtype.upper())
    if scale is not None:
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.scale = np.ravel(scale).tolist()
        tensor.quantization.zeroPoint = np.ravel(zero_point).tolist()
        tensor.quantization.quantizedDimension = axis
    return tensor


def _model(shape, source, target):
    code = schema.OperatorCodeT()
    dequantizes = target["dtype"] == "float32"
    code.builtinCode = code.deprecatedBuiltinCode = (
        schema.BuiltinOperator.DEQUANTIZE if dequantizes else schema.BuiltinOperator.QUANTIZE
    )
    operator = schema.OperatorT()
    graph = schema.SubGraphT()
    operator.inputs = graph.inputs = [0]
    operator.outputs = graph.outputs = [1]
    graph.tensors = [_tensor(shape, **source), _tensor(shape, **target)]
    graph.operators = [operator]
    model = schema.ModelT()
    model.version = 3
    model.operatorCodes, model.subgraphs, model.buffers = [code], [graph], [schema.BufferT()]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def load(x, source, target, kernels):
    """An interpreter that holds `x`. The encodings are dicts: dtype, scale, zero_point, axis."""
    interpreter = Interpreter(
        model_content=_model(x.shape, source, target),
        num_threads=1,
        experimental_op_resolver_type=KERNELS[kernels],
    )
    interpreter.allocate_tensors()
    # LiteRT falls back to its own kernels without a word where XNNPACK declines the operator.
    delegated = any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details())
    if delegated != (kernels == "xnnpack"):
        raise NotImplementedError(f"the {kernels} kernels do not take {source} to {target}")
    interpreter.set_tensor(0, x)
    return interpreter


def convert(x, source, target, kernels):
    interpreter = load(x, source, target, kernels)
    interpreter.invoke()
    return interpreter.get_tensor(1)
