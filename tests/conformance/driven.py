"""A client in another process, as the cases see it."""

import dataclasses
import json
import os
import select
import subprocess
import tempfile
from pathlib import Path

import grpc
import numpy as np

FLOATS = ("scale", "multiplier", "offset", "min", "max", "tensor_scale")
CODES = {code.value[0]: code for code in grpc.StatusCode}
# Far beyond any case, so that a hung client fails only its own.
PATIENCE = 120


class Refusal(Exception):
    """The error that a client gave."""

    def __init__(self, code, message):
        super().__init__(code, message)
        self.code, self.message = code, message


@dataclasses.dataclass
class Tensor:
    shape: list
    encoding: dict
    data: bytes = dataclasses.field(repr=False)
    report: dict = dataclasses.field(default=None, compare=False)

    def values(self, dtype=None):
        return np.frombuffer(self.data, dtype or self.encoding["dtype"]).tolist()


def tensor(values, dtype="float32", **fields):
    array = np.asarray(values, dtype)
    return Tensor(list(array.shape), {"dtype": dtype, **fields}, array.tobytes())


def _set(fields):
    return {name: value for name, value in fields.items() if value not in (None, [], "")}


def _hex(floats):
    return np.asarray(floats, "<f4").tobytes().hex()


def _encoding_in(fields):
    return {name: _hex(value) if name in FLOATS else value for name, value in fields.items()}


def _encoding_out(fields):
    def read(name, value):
        return np.frombuffer(bytes.fromhex(value), "<f4").tolist() if name in FLOATS else value

    return {name: read(name, value) for name, value in _set(fields).items()}


def _tensor_out(answer, path):
    encoding, report = _encoding_out(answer["encoding"]), _set(answer.get("report", {}))
    return Tensor(answer["shape"] or [], encoding, path.read_bytes(), report)


class Driven:
    """Speaks the protocol of README.md. Encodings and statistics are dictionaries here."""

    def __init__(self, command, env=None):
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self._folder = tempfile.TemporaryDirectory(prefix="qw-")
        self._out = Path(self._folder.name, "out")
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=inherited | (env or {})
        )
        self.busy = False
        self.lane = None

    def stop(self):
        if self.busy:
            self._process.kill()
        self._process.communicate(timeout=PATIENCE)
        self._folder.cleanup()
        assert self.busy or self._process.returncode == 0

    def _file(self, name, contents):
        path = Path(self._folder.name, name)
        path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        return path

    def _tensor_in(self, name, x):
        data = self._file(name, x.data)
        return {"shape": x.shape, "encoding": _encoding_in(x.encoding), "data": data}

    def _ask(self, op, **request):
        if x := request.get("x"):
            request["x"] = self._tensor_in("x", x)
        if "to" in request:
            request["to"] = _encoding_in(request["to"])
        for name in request.keys() & {"importance", "mean", "std"}:
            request[name] = _hex(request[name])
        for name in request.keys() & {"statistics", "other", "file"}:
            request[name] = self._file(name, request[name])
        self._out.unlink(missing_ok=True)
        self.busy = True
        self._process.stdin.write(json.dumps({"op": op, **request}, default=str).encode() + b"\n")
        self._process.stdin.flush()
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        assert waiting.poll(PATIENCE * 1000), f"{op} hangs"
        line = self._process.stdout.readline()
        assert line, f"the driver died in {op}"
        self.busy = False
        answer = json.loads(line)
        if error := answer.get("error"):
            raise Refusal(CODES[error["code"]], error["message"])
        return answer

    def _bytes(self, op, **request):
        self._ask(op, out=self._out, **request)
        return self._out.read_bytes()

    def _tensor(self, op, **request):
        return _tensor_out(self._ask(op, out=self._out, **request), self._out)

    def _many(self, op, xs, targets, **options):
        answer = self._ask(
            op,
            xs=[self._tensor_in(f"x{i}", x) for i, x in enumerate(xs)],
            targets=list(map(_encoding_in, targets)),
            outs=(outs := [self._out.with_name(f"out{i}") for i in range(len(xs))]),
            **options,
        )
        return [_tensor_out(*each) for each in zip(answer["results"], outs, strict=True)]

    def connect(self, **options):
        self._ask("connect", **options)
        self.lane = options.get("lane") if "address" in options else "embedded"
        return self

    def convert(self, op, x, to, **options):
        return self._tensor(op, x=x, to=to, **options)

    def quantize(self, x, to, **options):
        return self.convert("quantize", x, to, **options)

    def requantize(self, q, to, **options):
        return self.convert("requantize", q, to, **options)

    def cast(self, x, to, **options):
        return self.convert("cast", x, to, **options)

    def dequantize(self, q, dtype="float32", **options):
        return self.convert("dequantize", q, {"dtype": dtype}, **options)

    def quantize_many(self, xs, *targets, **options):
        return self._many("quantize_many", xs, targets, **options)

    def dequantize_many(self, qs, *dtypes, **options):
        return self._many("dequantize_many", qs, [{"dtype": dtype} for dtype in dtypes], **options)

    def observe(self, x, groups=None, **options):
        return json.loads(self._bytes("observe", x=x, to=groups or {}, **options))

    def calibrate(self, statistics, to, **options):
        answer = self._ask("calibrate", statistics=statistics, to=to, **options)
        return _encoding_out(answer["encoding"])

    def capabilities(self, **options):
        return self._ask("capabilities", **options)

    def merge(self, statistics, other):
        return json.loads(self._bytes("merge", statistics=statistics, other=other))

    def distance(self, statistics, other):
        return self._ask("distance", statistics=statistics, other=other)["distance"]

    def load_statistics(self, file):
        return json.loads(self._bytes("load_statistics", statistics=file))

    def save_encoding(self, encoding):
        return json.loads(self._bytes("save_encoding", to=encoding))

    def load_encoding(self, file):
        return _encoding_out(self._ask("load_encoding", file=file)["encoding"])

    def save_tensor(self, q):
        return self._bytes("save_tensor", x=q)

    def load_tensor(self, file):
        return self._tensor("load_tensor", file=file)

    def unpack(self, q):
        return np.frombuffer(self._bytes("unpack", x=q), np.int8).tolist()
