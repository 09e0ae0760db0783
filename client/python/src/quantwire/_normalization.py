"""What is done to a tensor's values before they are observed or quantized."""

from typing import Any, NamedTuple, TypedDict

from numpy.typing import ArrayLike

from ._arguments import Array, as_array, as_bool, as_float32, as_int
from ._errors import ArgumentError


class Normalizing(TypedDict, total=False):
    """The keywords that ask for it."""

    mean: ArrayLike | None
    std: ArrayLike | None
    channel_axis: int | None
    unit_length: bool


class Normalization(NamedTuple):
    """As the API's message, with the bytes of each array's float32 values."""

    mean: bytes
    std: bytes
    channel_axis: int | None
    unit_length: bool


KEYWORDS = Normalization._fields


def as_normalization(
    rank: int,
    /,
    mean: Any = None,
    std: Any = None,
    channel_axis: Any = None,
    unit_length: Any = False,
) -> Normalization | None:
    """For a tensor with so many axes; None if it does nothing. The kernels judge the values."""
    axis = None if channel_axis is None else as_int(channel_axis, "channel_axis")
    arrays = (
        b"" if value is None else _per_channel(as_array(value, name), name, rank, axis)
        for name, value in (("mean", mean), ("std", std))
    )
    given = Normalization(next(arrays), next(arrays), axis, as_bool(unit_length, "unit_length"))
    return given if given != (b"", b"", None, False) else None


def _per_channel(values: Array, name: str, rank: int, channel_axis: int | None) -> bytes:
    if not values.size:
        raise ArgumentError(f"{name} is empty, but needs a value for each channel, or one for all")
    # It travels flat, so only the client can see along which axis numpy would broadcast it.
    along = [axis - values.ndim for axis, length in enumerate(values.shape) if length != 1]
    axis = -1 if channel_axis is None else channel_axis
    if len(along) > 1:
        raise ArgumentError(f"{name} has shape {list(values.shape)}, but must run along one axis")
    if values.ndim > 1 and along and axis not in (along[0], along[0] + rank):
        raise ArgumentError(
            f"{name} has shape {list(values.shape)}, which runs along axis {along[0]}, but "
            f"channel_axis is {axis}; give channel_axis={along[0]}"
        )
    return as_float32(values).tobytes()
