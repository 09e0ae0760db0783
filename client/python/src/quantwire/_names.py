"""The canonical names of types and profiles. The kernels refuse those that they do not know."""

import json
import pkgutil
from typing import Any

import numpy as np

from ._errors import ArgumentError

_ALIASES: dict[str, dict[str, str]] = json.loads(pkgutil.get_data(__name__, "aliases.json") or "")


def type_name(dtype: Any, field: str = "dtype") -> str:
    """The name of a type given by any of its names, or as numpy or torch has it."""
    if isinstance(dtype, str):
        name = dtype.lower()
        return _ALIASES["types"].get(name, name)
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and issubclass(dtype, np.generic)):
        return str(np.dtype(dtype).name)
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    raise ArgumentError(f'{field} is {dtype!r}, but must name a type, such as "int8"')


def profile_name(profile: str) -> str:
    """The name of a profile given by any of its names."""
    name = profile.lower()
    return _ALIASES["profiles"].get(name, name)
