"""JSON has no tuples, but frozen settings need them."""

from typing import Any


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value
