"""Quantizes, dequantizes, requantizes and casts tensors, exactly as a named runtime does.

import quantwire as qw

with qw.Client.local() as c:
    q = c.quantize(x, "int8", axis=0)
    y = c.dequantize(q)
"""

from . import aio
from ._backend import Capabilities
from ._client import Client
from ._encoding import Encoding
from ._errors import Error
from ._report import ErrorReport, Report
from ._statistics import Statistics
from ._tensor import QuantizedTensor

__version__ = "0.2.0"

__all__ = [
    "Capabilities",
    "Client",
    "Encoding",
    "Error",
    "ErrorReport",
    "QuantizedTensor",
    "Report",
    "Statistics",
    "aio",
]
