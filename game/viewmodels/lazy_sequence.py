"""A sequence whose items are computed on access, for thousands of fields or actions of which few are drawn."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class LazySequence(Sequence[T]):
    """The results of `compute_item` for each index below `length`."""

    def __init__(self, length: int, compute_item: Callable[[int], T]) -> None:
        self._indices = range(length)
        self._compute_item = compute_item

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._compute_item(position) for position in self._indices[index]]
        return self._compute_item(self._indices[index])
