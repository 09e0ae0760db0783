"""The Python clients' driver: python_driver.py [aio]. README.md has the protocol."""

import asyncio
import dataclasses
import json
import sys
import threading
import warnings
from pathlib import Path

import numpy as np

import quantwire as qw


def encoding_in(fields):
    def read(name, value):
        is_hex = isinstance(value, str) and name not in ("dtype", "profile", "scale_dtype")
        return np.frombuffer(bytes.fromhex(value), "<f4") if is_hex else value

    return {name: read(name, value) for name, value in fields.items()}


def encoding_out(encoding):
    def write(value):
        if not isinstance(value, np.ndarray):
            return value
        return value.tobytes().hex() if value.dtype.kind == "f" else value.ravel().tolist()

    return {f.name: write(getattr(encoding, f.name)) for f in dataclasses.fields(encoding)}


def tensor_in(x):
    data = Path(x["data"]).read_bytes()
    return qw.QuantizedTensor(data, shape=x["shape"], **encoding_in(x["encoding"]))


def values_in(x):
    """An array where that says it all, as users pass."""
    q = tensor_in(x)
    return q.data if len(x["encoding"]) == 1 and q.data.dtype.name == q.dtype else q


def tensor_out(q, out):
    Path(out).write_bytes(q.data.tobytes())
    return {"shape": q.shape, "encoding": encoding_out(q.encoding)}


def result_out(result, report, out):
    if not isinstance(result, np.ndarray):
        report = result.report
    elif (name := result.dtype.name) == "float4_e2m1fn":
        # These come one to a byte, where the other clients have them packed.
        codes = np.append(result.view(np.uint8).ravel(), np.zeros(result.size % 2, "u1"))
        result = qw.QuantizedTensor(codes[::2] | codes[1::2] << 4, name, result.shape)
    else:
        result = qw.QuantizedTensor(result, name)
    error = report.error and dataclasses.astuple(report.error)
    return tensor_out(result, out) | {"report": vars(report) | {"error": error}}


class Awaited:
    """Makes each call of an asyncio client a task, on a loop that keeps running between them."""

    loop = None

    def __init__(self, client):
        if not Awaited.loop:
            Awaited.loop = asyncio.new_event_loop()
            threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self._client = client

    def __getattr__(self, name):
        async def call(*arguments, **options):
            result = await getattr(self._client, name)(*arguments, **options)
            self.last_reports = self._client.last_reports
            return result

        return lambda *a, **k: asyncio.run_coroutine_threadsafe(call(*a, **k), self.loop).result()


class Driver:
    client = None

    def __init__(self, aio):
        self._aio = aio

    def connect(self, address=None, **options):
        if self.client:
            self.client.close()
        kind = qw.aio.Client if self._aio else qw.Client
        client = kind.embedded() if address is None else kind(address, **options)
        self.client = Awaited(client) if self._aio else client

    def _convert(self, method, x, to, out, **options):
        result = method(x, **encoding_in(to | options))
        return result_out(result, *self.client.last_reports, out)

    def _many(self, method, xs, targets, outs, **options):
        results = method(xs, targets[0] if len(targets) == 1 else targets, **options)
        return {"results": list(map(result_out, results, self.client.last_reports, outs))}

    def quantize_many(self, xs, targets, **rest):
        targets = [qw.Encoding(**encoding_in(to)) for to in targets]
        return self._many(self.client.quantize_many, list(map(values_in, xs)), targets, **rest)

    def dequantize_many(self, xs, targets, **rest):
        dtypes = [to["dtype"] for to in targets]
        return self._many(self.client.dequantize_many, list(map(tensor_in, xs)), dtypes, **rest)

    def quantize(self, x, **rest):
        return self._convert(self.client.quantize, values_in(x), **rest)

    def cast(self, x, **rest):
        return self._convert(self.client.cast, values_in(x), **rest)

    def requantize(self, x, **rest):
        return self._convert(self.client.requantize, tensor_in(x), **rest)

    def dequantize(self, x, **rest):
        return self._convert(self.client.dequantize, tensor_in(x), **rest)

    def observe(self, x, to, out, **options):
        self.client.observe(values_in(x), **encoding_in(to | options)).save(out)

    def calibrate(self, statistics, to, **options):
        seen, target = qw.Statistics.load(statistics), qw.Encoding(**encoding_in(to))
        return {"encoding": encoding_out(self.client.calibrate(seen, target, **options))}

    def capabilities(self, **options):
        return vars(self.client.capabilities(**options))

    def merge(self, statistics, other, out):
        qw.Statistics.load(statistics).merge(qw.Statistics.load(other)).save(out)

    def distance(self, statistics, other):
        found = qw.Statistics.load(statistics).distance(qw.Statistics.load(other))
        return {"distance": found.ravel().tolist()}

    def load_statistics(self, statistics, out):
        qw.Statistics.load(statistics).save(out)

    def save_encoding(self, to, out):
        qw.Encoding(**encoding_in(to)).save(out)

    def load_encoding(self, file):
        return {"encoding": encoding_out(qw.Encoding.load(file))}

    def save_tensor(self, x, out):
        Path(out).write_bytes(tensor_in(x).to_bytes())

    def load_tensor(self, file, out):
        return tensor_out(qw.QuantizedTensor.from_bytes(Path(file).read_bytes()), out)

    def unpack(self, x, out):
        Path(out).write_bytes(tensor_in(x).unpack().tobytes())


def main():
    # The report has them.
    warnings.simplefilter("ignore")
    driver = Driver(aio=sys.argv[1:] == ["aio"])
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = getattr(driver, request.pop("op"))(**request) or {}
        except qw.Error as error:
            answer = {"error": {"code": error.code.value[0], "message": str(error)}}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
