"""Makes and reads GGUF files, importance matrices and small models, without the gguf package."""

import hashlib
import math
import struct
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np

# ggml's number, a block's length, and its bytes.
TYPES = {
    "f32": (0, 1, 4),
    "f16": (1, 1, 2),
    "q4_0": (2, 32, 18),
    "q4_1": (3, 32, 20),
    "q5_0": (6, 32, 22),
    "q5_1": (7, 32, 24),
    "q8_0": (8, 32, 34),
    "q2_k": (10, 256, 84),
    "q3_k": (11, 256, 110),
    "q4_k": (12, 256, 144),
    "q5_k": (13, 256, 176),
    "q6_k": (14, 256, 210),
    "iq2_xs": (17, 256, 74),
    "iq4_nl": (20, 32, 18),
    "iq4_xs": (23, 256, 136),
    "i32": (26, 1, 4),
    "bf16": (30, 1, 2),
    "mxfp4": (39, 32, 17),
}
ARRAYS = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "i32": np.int32}
# The types of values, by number. 8 is a string and 9 an array.
VALUES = ["u1", "i1", "u2", "i2", "u4", "i4", "f4", "?", None, None, "u8", "i8", "f8"]


class Tensor(NamedTuple):
    type: str
    shape: tuple
    data: bytes

    @classmethod
    def of(cls, x):
        if isinstance(x, cls):
            return x
        return cls(next(k for k, t in ARRAYS.items() if x.dtype == t), x.shape, x.tobytes())

    def array(self):
        return np.frombuffer(self.data, ARRAYS[self.type]).reshape(self.shape)


def text(string):
    data = string.encode()
    return struct.pack("<Q", len(data)) + data


def encoded(value):
    """Python's numbers are uint32 and float32, a list is of strings, and bytes go as they are."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    if isinstance(value, list):
        return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(text, value))
    x = np.asarray(value, {int: "u4", float: "f4"}.get(type(value)))
    number = next(n for n, code in enumerate(VALUES) if code and x.dtype == code)
    head = struct.pack("<IIQ", 9, number, len(x)) if x.ndim else struct.pack("<I", number)
    return head + x.tobytes()


def header(keys, listed, version=3):
    """`listed` has each tensor's name, shape, type's number and offset."""
    parts = [b"GGUF", struct.pack("<IQQ", version, len(listed), len(keys))]
    parts += [text(key) + encoded(value) for key, value in keys.items()]
    for name, shape, number, offset in listed:
        layout = f"<I{len(shape)}QIQ"
        parts += [text(name), struct.pack(layout, len(shape), *shape[::-1], number, offset)]
    return b"".join(parts)


def save(path, keys, tensors, version=3):
    alignment = keys.get("general.alignment", 32)
    listed, end = [], 0
    for name, x in tensors.items():
        kind, shape, data = Tensor.of(x)
        listed.append((name, shape, TYPES[kind][0], end))
        end += len(data) + -len(data) % alignment
    with open(path, "wb") as file:
        file.write(header(keys, listed, version))
        for x in tensors.values():
            file.write(bytes(-file.tell() % alignment) + Tensor.of(x).data)
        file.write(bytes(-file.tell() % alignment))


def save_split(prefix, keys, tensors, sizes):
    """Returns the first part's path. `sizes` has the number of tensors in each."""
    names = iter(tensors)
    paths = [f"{prefix}-{n + 1:05}-of-{len(sizes):05}.gguf" for n in range(len(sizes))]
    for number, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        split = {
            "split.no": np.uint16(number),
            "split.count": np.uint16(len(sizes)),
            "split.tensors.count": np.int32(len(tensors)),
        }
        held = {name: tensors[name] for _, name in zip(range(size), names, strict=False)}
        save(path, split | keys if number == 0 else split, held)
    return paths[0]


def load(path):
    """The keys and the tensors, each in the file's order."""
    with open(path, "rb") as file:

        def numbers(layout):
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        def string():
            return file.read(*numbers("<Q")).decode(errors="replace")

        def value(kind):
            if kind == 9:
                kind, count = numbers("<IQ")
                return [value(kind) for _ in range(count)]
            if kind == 8:
                return string()
            return np.frombuffer(file.read(np.dtype(VALUES[kind]).itemsize), VALUES[kind])[0]

        _, _, tensor_count, key_count = numbers("<4sIQQ")
        keys = {string(): value(*numbers("<I")) for _ in range(key_count)}
        listed = [
            (string(), numbers(f"<{numbers('<I')[0]}Q")[::-1], *numbers("<IQ"))
            for _ in range(tensor_count)
        ]
        start = file.tell() + -file.tell() % int(keys.get("general.alignment", 32))
        tensors = {}
        for name, shape, number, offset in listed:
            kind = next(kind for kind, facts in TYPES.items() if facts[0] == number)
            _, length, size = TYPES[kind]
            file.seek(start + offset)
            tensors[name] = Tensor(kind, shape, file.read(math.prod(shape) // length * size))
    return keys, tensors


def noise(seed, shape):
    """Bell-shaped float32 values that, unlike numpy's, no release of a library can change."""
    words = np.frombuffer(hashlib.shake_128(seed.encode()).digest(8 * math.prod(shape)), "<i2")
    return (words.reshape(*shape, 4).sum(-1) / 2**21).astype(np.float32)


def model_keys(architecture, layers, heads=8, kv_heads=8, experts=0):
    settings = {
        "block_count": layers,
        "context_length": 64,
        "embedding_length": 256,
        "feed_forward_length": 256,
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.layer_norm_epsilon": 1e-5,
        "attention.layer_norm_rms_epsilon": 1e-5,
    } | ({"expert_count": experts, "expert_used_count": 2} if experts else {})
    keys = {"general.architecture": architecture, "general.file_type": 1}
    return keys | {f"{architecture}.{key}": value for key, value in settings.items()}


def model(architecture="llama", layers=2, width=256, dtype="f16", tied=False, **settings):
    """Keys and tensors. Matrices have two rows: llama-quantize minds only the length of a row."""
    experts = settings.get("experts", 0)
    attention = ["qkv"] if architecture in ("falcon", "gpt2") else ["q", "k", "v"]
    block = {f"attn_{part}": (2, width) for part in [*attention, "output"]}
    if experts:
        block |= {f"ffn_{part}_exps": (experts, 2, width) for part in ("up", "down")}
        block |= {"ffn_gate_inp": (experts, width), "ffn_down_shexp": (2, width)}
    else:
        block |= {f"ffn_{part}": (2, width) for part in ("gate", "up", "down")}
    shapes = {"token_embd": (3, width)}
    for layer in range(layers):
        shapes |= {f"blk.{layer}.{k}": v for k, v in ({"attn_norm": (width,)} | block).items()}
    shapes |= {"output_norm": (width,)} | ({} if tied else {"output": (3, width)})
    tensors = {
        f"{name}.weight": noise(name, shape).astype(ARRAYS[dtype if len(shape) > 1 else "f32"])
        for name, shape in shapes.items()
    }
    return model_keys(architecture, layers, **settings), tensors


def importance(tensors):
    """For each matrix of a block, sums with a row for each expert, and each row's count."""
    entries = {}
    for name, x in tensors.items():
        if name.startswith("blk.") and len(x.shape) > 1:
            shape = (math.prod(x.shape[:-2]), x.shape[-1])
            # The second expert was never chosen.
            counts = np.float32([0 if row == 1 else 7 + row for row in range(shape[0])])
            entries[name] = np.square(noise(f"sums {name}", shape) * 512), counts
    return entries


def save_imatrix(path, entries, dataset="text.txt", chunks=3):
    """In the form that the path's ending says. With no dataset, a .dat is of the oldest kind."""
    if str(path).endswith(".gguf"):
        keys = {
            "general.type": "imatrix",
            "imatrix.datasets": [dataset, "another.txt"],
            "imatrix.chunk_count": chunks,
            "imatrix.chunk_size": 64,
        }
        tensors = {}
        for name, (sums, counts) in entries.items():
            tensors |= {f"{name}.in_sum2": sums, f"{name}.counts": counts[:, None]}
        save(path, keys, tensors)
        return

    def short_text(string):
        return struct.pack("<i", len(string.encode())) + string.encode()

    parts = [struct.pack("<i", len(entries))]
    for name, (sums, counts) in entries.items():
        parts += [short_text(name), struct.pack("<ii", int(counts[0]), sums.size), sums.tobytes()]
    if dataset is not None:
        parts += [struct.pack("<i", chunks), short_text(dataset)]
    Path(path).write_bytes(b"".join(parts))
