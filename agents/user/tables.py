"""Access to the Q-values in a user's table: an array, a tensor, a list, a dict or a DataFrame."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

# For the state's key k and the action a: table[k][a], table[k[0]][k[1]]…[a], table[k, a] and table[*k, a].
Layout = Literal["rows", "nested", "pairs", "flat pairs"]
LAYOUTS: tuple[Layout, ...] = ("rows", "pairs", "nested", "flat pairs")
MISSING: Any = object()


def collect_numbers(container: Any) -> set[float]:
    """Return the numbers in the dicts, sequences and arrays of `container`, at any depth."""
    if isinstance(container, dict | list | tuple):
        return set().union(*map(collect_numbers, container.values() if isinstance(container, dict) else container))
    if hasattr(container, "tolist"):
        return collect_numbers(container.tolist())
    return {container} if isinstance(container, int | float) else set()


@dataclass(frozen=True)
class TableAccess:
    layout: Layout
    missing_value: float = 0.0  # the initial value of an entry that a dict does not have yet
    has_random_values: bool = False  # initial values differ, so one that a defaultdict creates must stay in it

    def _get_item(self, container: Any, key: Any, use_factory: bool) -> Any:
        """Return `container[key]`, or MISSING. Unless its values are random, a defaultdict does not grow."""
        if isinstance(container, dict):
            if key in container:
                return container[key]
            factory = getattr(container, "default_factory", None) if use_factory else None
            return MISSING if factory is None else container[key] if self.has_random_values else factory()
        if hasattr(container, "iloc"):  # a DataFrame, in whose `loc` a tuple would mean a row and a column
            return container.iloc[container.index.get_loc(key)] if key in container.index else MISSING
        return container[key]

    def _get_row(self, table: Any, key: Any, use_factory: bool) -> Any:
        if self.layout == "rows":
            return self._get_item(table, key, use_factory)
        for part in key:
            table = table if table is MISSING else self._get_item(table, part, use_factory)
        return table

    def _list_pair_keys(self, table: Any, key: Any, actions: Sequence[Any]) -> list[tuple[Any, ...]]:
        if not isinstance(table, Mapping):
            raise TypeError(f"a {type(table).__name__} has no keys (state, action)")
        return [(key, action) if self.layout == "pairs" else (*key, action) for action in actions]

    def read_entries(self, table: Any, key: Any, actions: Sequence[Any], use_factory: bool) -> Any:
        """Return the entries of `table` for the state `key` and `actions`, with MISSING for those that it lacks.

        With `use_factory`, a defaultdict lacks none.
        """
        if self.layout.endswith("pairs"):
            return [self._get_item(table, pair, use_factory) for pair in self._list_pair_keys(table, key, actions)]
        row = self._get_row(table, key, use_factory)
        if isinstance(row, dict):
            return [self._get_item(row, action, use_factory) for action in actions]
        return [MISSING] * len(actions) if row is MISSING else row

    def read_values(self, table: Any, key: Any, actions: Sequence[Any]) -> Any:
        """Return the Q-values in `table` of the state `key`, for `actions`."""
        entries = self.read_entries(table, key, actions, True)
        if type(entries) is list and any(entry is MISSING for entry in entries):
            return [self.missing_value if entry is MISSING else entry for entry in entries]
        return entries

    def locate_entry(self, table: Any, key: Any, actions: Sequence[Any], action: int) -> tuple[Any, Any]:
        """Return the container and the subscript of the entry for `key` and `actions[action]`.

        The container is MISSING if `table` has no row for `key`.
        """
        if self.layout.endswith("pairs"):
            return table, self._list_pair_keys(table, key, actions)[action]
        row = self._get_row(table, key, False)
        if hasattr(table, "iloc") and row is not MISSING:
            return table.iat, (table.index.get_loc(key), action)
        return row, actions[action] if isinstance(row, dict) else action

    def write_value(self, table: Any, key: Any, actions: Sequence[Any], action: int, value: float) -> None:
        """Set the entry of `table` for `key` and `actions[action]` to `value`."""
        container, subscript = self.locate_entry(table, key, actions, action)
        (table[key] if container is MISSING else container)[subscript] = value

    @contextmanager
    def hide_actions(self, table: Any, key: Any, actions: Sequence[Any], legal_actions: list[int]) -> Iterator[None]:
        """Within the block, give the actions of the state `key` that are not `legal_actions` the lowest values."""
        values = list(map(float, self.read_values(table, key, actions)))
        lowest_value = min(values[action] for action in legal_actions)
        entries = self.read_entries(table, key, actions, False)
        hidden = {
            action: entries[action] is MISSING
            for action in range(len(actions))
            if action not in legal_actions and self.locate_entry(table, key, actions, action)[0] is not MISSING
        }
        for action in hidden:
            self.write_value(table, key, actions, action, lowest_value - 1)
        try:
            yield
        finally:
            for action, was_missing in hidden.items():
                container, subscript = self.locate_entry(table, key, actions, action)
                if was_missing:
                    del container[subscript]
                else:
                    container[subscript] = values[action]
