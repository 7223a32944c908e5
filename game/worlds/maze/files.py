"""Reading of maze and board files."""

from pathlib import Path

from qscope.game.worlds.munch.board import Board, parse_board
from qscope.game.worlds.validation import BadInput, normalize_keys, read_text, read_toml

from .map_dialects import translate_map
from .map_parser import FLOOR, GOAL, PIT, START, WALL, parse_map
from .spec import DEFAULT_CELLS, MazeSpec, NoStartError, TranslatedMazeSpec, parse_maze_spec


class UnplacedStartError(BadInput):
    """The maze file `path` has no start. `draft` is its maze with the start on the first floor cell."""

    def __init__(self, path: Path, draft: MazeSpec) -> None:
        super().__init__(f'{path}: the map has no start; mark one cell S, or place it with: qscope edit "{path}"')
        self.path = path
        self.draft = draft

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path, self.draft)


def _parse_translated_maze(name: str, text: str, original_error: BadInput) -> MazeSpec:
    """Parse `text` in another program's symbols. Raise `original_error` if it has none."""
    translation = translate_map(text)
    if not (translation.readings or translation.declared_size):
        raise original_error
    spec = parse_maze_spec({"name": name, "map": translation.text})
    readings = translation.readings
    if translation.declared_size:
        size = {len(spec.rows), len(spec.rows[0])}
        if translation.declared_size != size:
            numbers = " and ".join(map(str, sorted(translation.declared_size)))
            hint = "if those lines are not only its size, delete them"
            raise BadInput(f"it begins with {numbers}, but the map is {len(spec.rows[0])}×{len(spec.rows)}; {hint}")
        readings = [*readings, "the numbers above the map as its size"]
    return TranslatedMazeSpec(**dict(spec), reading=f"read {', '.join(readings)}")


def _parse_plain_maze(name: str, text: str) -> MazeSpec:
    """Parse `text`, a map without settings, in Qscope's symbols or else in another program's."""
    try:
        spec = parse_maze_spec({"name": name, "map": text})
    except BadInput as error:
        return _parse_translated_maze(name, text, error)
    if GOAL not in spec.map and spec.map.count("F") == 1 and FLOOR in spec.map:  # F is otherwise a floor symbol
        fields = {"name": name, "map": spec.map.replace("F", GOAL), "reading": "read F as the goal"}
        return TranslatedMazeSpec.model_validate(fields)
    if WALL not in spec.map and set(spec.rows[0]) == {PIT}:
        return TranslatedMazeSpec(**dict(spec), reading=f"read {PIT} as a pit; write {WALL} for a wall")
    return spec


def _create_draft(name: str, text: str) -> MazeSpec:
    """Return the maze of `text`, which has no start, with one on its first floor cell."""
    translated_map = parse_map(translate_map(text).text, DEFAULT_CELLS)
    return _parse_plain_maze(name, translated_map.replace(FLOOR if FLOOR in translated_map else "F", START, 1))


def read_map_spec(path: Path) -> MazeSpec | Board:
    """Read the maze or Munch board in the file `path`, or raise BadInput."""
    name = path.stem.encode(errors="replace").decode()[:200]
    try:
        if path.suffix.lower() == ".toml":
            values = {"name": name, **normalize_keys(read_toml(path))}
            return parse_board(values) if "game" in values else parse_maze_spec(values)
        text = read_text(path)
        if path.suffix.lower() == ".lay":
            return parse_board({"name": name, "map": text})
        try:
            return _parse_plain_maze(name, text)
        except NoStartError:
            draft = _create_draft(name, text)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    raise UnplacedStartError(path, draft)
