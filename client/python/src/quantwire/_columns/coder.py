"""What quantizing and dequantizing have in common."""

from collections.abc import Container
from typing import Protocol

import pyarrow as pa

from .._client import Client
from .._encoding import Encoding
from .tally import Tally

# The field of a struct that holds the codes. The others hold their row's parameters.
CODES = "codes"
# A width that the blocks of every type divide.
ANY_WIDTH = 256


class Coder(Protocol):
    """Converts the parts of one column into parts of `field`. It can be pickled."""

    def field(self, source: pa.Field) -> pa.Field:
        """The field that takes the place of `source`."""

    def convert(self, client: Client, array: pa.Array, first: int) -> tuple[pa.Array, Tally]:
        """The result for the rows from `first` on."""


def without(encoding: Encoding, names: Container[str]) -> Encoding:
    """An encoding less some of its fields."""
    return Encoding(**{name: value for name, value in vars(encoding).items() if name not in names})
