"""Makes and reads safetensors files and small models, without PyTorch."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors

TYPES = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "I64": np.int64,
    "I32": np.int32,
    "I16": np.int16,
    "U16": np.uint16,
    "I8": np.int8,
    "U8": np.uint8,
    "BOOL": np.bool_,
    "C64": np.complex64,
}
CODES = {np.dtype(dtype): code for code, dtype in TYPES.items()}


def framed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header, ensure_ascii=False).encode()
    return len(text).to_bytes(8, "little") + text + data


def save(path, tensors, metadata=None):
    """Writes the tensors in their order, with no thought for alignment."""
    header, end = {"__metadata__": metadata} if metadata else {}, 0
    for name, x in tensors.items():
        offsets = [end, end := end + x.nbytes]
        header[name] = {"dtype": CODES[x.dtype], "shape": x.shape, "data_offsets": offsets}
    with open(path, "wb") as file:
        file.write(framed(header))
        file.writelines(x.tobytes() for x in tensors.values())


def load(path):
    """Reads with the safetensors package, and checks that each tensor is aligned."""
    data = Path(path).read_bytes()
    tensors = {
        name: np.frombuffer(entry["data"], TYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in safetensors.deserialize(data)
    }
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    for name, x in tensors.items():
        assert (start + header[name]["data_offsets"][0]) % x.itemsize == 0, name
    return tensors


def metadata(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata() or {}


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, x in theirs.items():
        assert (ours[name].dtype, ours[name].shape) == (x.dtype, x.shape), name
        assert ours[name].tobytes() == x.tobytes(), name


def llama_shapes(layers, width, inner, words):
    shapes = {"model.embed_tokens.weight": (words, width)}
    for layer in range(layers):
        for name, shape in {
            "input_layernorm": (width,),
            **{f"self_attn.{part}_proj": (width, width) for part in "qkvo"},
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (inner, width),
            "mlp.up_proj": (inner, width),
            "mlp.down_proj": (width, inner),
        }.items():
            shapes[f"model.layers.{layer}.{name}.weight"] = shape
    return shapes | {"model.norm.weight": (width,), "lm_head.weight": (words, width)}


def llama(width=128, inner=256, dtype=ml_dtypes.bfloat16, layers=2):
    rng = np.random.default_rng(0)
    shapes = llama_shapes(layers, width, inner, words=40)
    return {name: rng.normal(0, 0.02, shape).astype(dtype) for name, shape in shapes.items()}


def save_model(folder, tensors, shards=1, **config):
    folder = Path(folder)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **config}))
    (folder / "tokenizer.json").write_text('{"model": "é"}')
    if shards == 1:
        save(folder / "model.safetensors", tensors, {"format": "pt"})
        return
    homes = {
        name: f"model-{1 + place * shards // len(tensors):05}-of-{shards:05}.safetensors"
        for place, name in enumerate(tensors)
    }
    for shard in set(homes.values()):
        held = {name: x for name, x in tensors.items() if homes[name] == shard}
        save(folder / shard, held, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))


def load_model(folder):
    """All the tensors, each of which must be where the index says."""
    index = json.loads(Path(folder, "model.safetensors.index.json").read_text())
    shards = {path.name: load(path) for path in Path(folder).glob("*.safetensors")}
    assert index["weight_map"] == {name: shard for shard in shards for name in shards[shard]}
    tensors = {name: x for held in shards.values() for name, x in held.items()}
    assert index["metadata"]["total_size"] == sum(x.nbytes for x in tensors.values())
    return tensors
