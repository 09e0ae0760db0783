"""Turns the parts of a column into codes."""

import dataclasses
import json
import math
from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa

from .._arguments import Array
from .._client import Client
from .._dtypes import BIT, BYTE, PACKINGS
from .._encoding import Encoding, as_encoding, parameters_of
from .._errors import ArgumentError, about
from .._report import NOTHING, Report
from .._statistics import Statistics
from .._tensor import QuantizedTensor
from . import vectors
from .coder import ANY_WIDTH, CODES, without
from .cut import Cut
from .observer import Observer, rows_in_a_group
from .schema import ENCODING_KEY, SHAPE_KEY, Shape, vector_shape, with_metadata
from .tally import Errors, Tally

# The types whose codes are lists of numbers. All others are binary.
ARROW_TYPES = ("int8", "uint8", "int16", "uint16", "float16", "float32")
# Keeps a sample small, whatever the blocks that were asked for.
_WIDEST = 1 << 20


@dataclasses.dataclass(frozen=True)
class Request:
    """How a caller wants a column quantized.

    Attributes:
        target: The encoding, perhaps without its parameters.
        cut: What comes first.
        measure_error: Whether the tallies have errors.
        listed: The types whose codes are lists of numbers.
    """

    target: Encoding
    cut: Cut
    measure_error: bool = False
    listed: Collection[str] = ARROW_TYPES


class Quantizer:
    """A `Coder` from vectors to codes.

    Args:
        client: Checks the encoding, and calibrates it where it needs that.
        request: What the caller asked for.
        kind: The column's type.
        shape: As `vector_shape` gives it. With None, the first vector that comes decides.
        observe: Finds the statistics of the whole column with an observer. None if it can be read
            only once, or is a part of more.
        earlier: What calibrating gave when a part of the column was converted before.
    """

    def __init__(
        self,
        client: Client,
        request: Request,
        kind: pa.DataType,
        shape: Shape | None,
        observe: Callable[[Observer], Statistics] | None,
        earlier: Encoding | None = None,
    ) -> None:
        self._request, self._shape = request, shape
        target, cut = request.target, request.cut
        self._listed = target.dtype in request.listed
        kept = cut.shape_after(shape or cut.shape_before(_stand_in_width(target)))
        _check_rows_are_apart(target, target, kept)
        # The kernels say on two rows what they will make of any number.
        sample = np.zeros((2, *kept), kind.value_type.to_pandas_dtype())
        with about(f"with vectors of shape {list(kept)}"):
            q = self._quantize(client, sample, target)
        _check_rows_are_apart(target, q.encoding, kept)
        _check_rows_fill_units(q.encoding, math.prod(kept))

        def ranges(groups: Encoding) -> Statistics:
            if observe is None:
                raise ArgumentError(
                    "each batch would get a scale of its own; give an encoding calibrated on all "
                    "of them, or a type such as int8 with axis=0, to store a scale for each row"
                )
            return observe(Observer(shape, cut, groups, range_only=True))

        if q.encoding.tensor_scale is not None and target.tensor_scale is None:
            # It is the whole column's, while the blocks' scales are each row's own.
            whole = Encoding(target.dtype, profile=target.profile)
            whole = earlier or client.calibrate(ranges(whole), whole)
            target = as_encoding(target, tensor_scale=whole.tensor_scale)
            q = self._quantize(client, sample, target)
        computed = parameters_of(q.encoding).keys() - parameters_of(target).keys()
        # The parameters that are stored with each row, and whether as a list or as a number.
        self._per_row: dict[str, bool] = {}
        self._warnings: tuple[str, ...] = ()
        if rows_in_a_group(q.encoding, kept):
            self._per_row = {
                name: values.size > len(sample)
                for name, values in parameters_of(q.encoding).items()
                if name in computed and values.size > 1
            }
        elif computed and earlier:
            q = self._quantize(client, sample, target := earlier)
        elif computed:
            statistics = ranges(target)
            if statistics.count == sample[0].size:
                # Calibrating has no report, so ask what one call would say of a single row.
                self._warnings = _report(self._quantize(client, sample[:1], target)).warnings
            with client._quietly():
                target = client.calibrate(statistics, target, scale_dtype=q.encoding.scale_dtype)
            q = self._quantize(client, sample, target)
        # A profile may take this from the values' type, which may differ from file to file.
        self._target = as_encoding(target, scale_dtype=q.encoding.scale_dtype)
        self._no_rows = {name: part[:0] for name, part in self._parts(q).items()}
        self._stored = without(q.encoding, self._per_row)
        self._metadata = {ENCODING_KEY: self._stored.to_json().encode()}
        if shape or cut.size:
            self._metadata[SHAPE_KEY] = json.dumps(kept).encode()

    def field(self, source: pa.Field) -> pa.Field:
        vectors.fixed_shape(source.type)
        return with_metadata(source, self._array(self._no_rows, source.type).type, self._metadata)

    def convert(self, client: Client, array: pa.Array, first: int) -> tuple[pa.Array, Tally]:
        rows, parts = vectors.Rows(array, first), self._no_rows
        tally = Tally(errors=Errors() if self._request.measure_error else None)
        if len(rows.array):
            self._shape = self._shape or self._first_shape(array)
            values = self._request.cut.apply(rows.read(rows.array, self._shape))
            q = self._quantize(client, values, self._target)
            parts, report = self._parts(q), _report(q)
            report = dataclasses.replace(report, warnings=self._warnings + report.warnings)
            tally = Tally(report, self._errors(client, values, q))
        return rows.restore(self._array(parts, array.type)), tally

    def _first_shape(self, array: pa.Array) -> Shape:
        """The shape of a column that had no vector to show when its field was made."""
        shape = vector_shape(pa.field("", array.type), lambda: [vectors.first_length(array)]) or ()
        width = math.prod(self._request.cut.shape_after(shape))
        _check_rows_fill_units(self._stored, width)
        if self._stored.dtype == BIT and width % 8 and SHAPE_KEY not in self._metadata:
            raise ArgumentError(f"its codes would not tell its width; give size={width}")
        return shape

    def _quantize(self, client: Client, values: Array, target: Encoding) -> QuantizedTensor:
        measure_error, options = self._request.measure_error, self._request.cut.options
        with client._quietly():
            return client.quantize(values, target, measure_error=measure_error, **options)

    def _errors(self, client: Client, values: Array, q: QuantizedTensor) -> Errors | None:
        """The sums that the kernels made their report from."""
        if (error := _report(q).error) is None:
            return None
        seen = client.observe(values, range_only=True, **self._request.cut.options)
        count = seen.count - seen.nan_count - seen.infinite_count - _report(q).overflow_count
        if noise := error.mse * count:
            return Errors(count, error.max_error, noise, noise * 10 ** (error.sqnr / 10))
        # With no noise their ratio says nothing of the signal, but the result is the input.
        with client._quietly():
            exact = client.dequantize(q)
        return Errors(count, signal=float(np.square(exact[np.isfinite(exact)], dtype=float).sum()))

    def _parts(self, q: QuantizedTensor) -> dict[str, Array]:
        count = q.shape[0]
        codes = q.data if self._listed else q.data.view(BYTE).reshape(count, -1)
        return {CODES: codes} | {
            name: getattr(q.encoding, name).reshape((count, -1) if is_list else count)
            for name, is_list in self._per_row.items()
        }

    def _array(self, parts: dict[str, Array], like: pa.DataType) -> pa.Array:
        codes, *parameters = parts.values()
        array = vectors.as_lists(codes, like) if self._listed else vectors.as_binary(codes)
        if not parameters:
            return array
        beside = (pa.array(p) if p.ndim == 1 else vectors.as_lists(p, None) for p in parameters)
        return pa.StructArray.from_arrays([array, *beside], list(parts))


def _report(q: QuantizedTensor) -> Report:
    return q.report or NOTHING


def _stand_in_width(target: Encoding) -> int:
    """A width that suits the encoding, to find the type of a column that shows no vector."""
    block = max(target.block_size or (target.block_shape or (1,))[-1], 1)
    longest = max((values.size for values in parameters_of(target).values()), default=1)
    # With two blocks, their parameters are lists, which suit any width.
    return longest * block if longest > 1 else 2 * min(math.lcm(ANY_WIDTH, block), _WIDEST)


def _check_rows_are_apart(target: Encoding, groups: Encoding, shape: Shape) -> None:
    """Refuses an encoding under which a row's codes would depend on its place in a batch."""
    rows = rows_in_a_group(groups, shape)
    if rows > 1 or (rows and any(values.size > 1 for values in parameters_of(target).values())):
        raise ArgumentError(
            "a column has one encoding for all its rows, or parameters computed for each row; "
            "these groups have neither"
        )


def _check_rows_fill_units(encoding: Encoding, width: int) -> None:
    """Refuses a width at which two rows would share a byte or a block."""
    unit = 8 // PACKINGS[encoding.dtype].bits if encoding.dtype in PACKINGS else 1
    if encoding.block_size and encoding.axis is None:
        unit = encoding.block_size
    if width % unit:
        raise ArgumentError(
            f"its vectors have {width} values, but {encoding.dtype} needs a multiple of {unit}"
        )
