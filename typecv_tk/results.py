"""What all results have in common."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

import numpy as np

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False)
def result(cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass that prints the sizes of its arrays, not their contents."""
    if "__repr__" not in vars(cls):
        cls.__repr__ = _brief_repr  # type: ignore[method-assign]
    return dataclass(frozen=True, eq=False, repr=False)(cls)


def _brief_repr(self: Any) -> str:
    shown = (f"{f.name}={_brief(getattr(self, f.name))}" for f in fields(self) if f.repr)
    return f"{type(self).__name__}({', '.join(shown)})"


def _brief(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > 9:
        return f"<{'×'.join(map(str, value.shape))} {value.dtype}>"
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=4, separator=", ").replace("\n", "")
    if isinstance(value, tuple | list | dict) and len(value) > 3:
        return f"<{len(value)} items>"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
