"""ALE's game names and Gymnasium ids."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

from qscope.core.optional_imports import import_optional
from qscope.game.worlds.validation import BadInput, find_closest_name

MULTIPLAYER_GAMES = {"combat", "joust", "maze_craze", "warlords"}
_ALE_ID_PATTERN = re.compile(r"ALE/|\w+NoFrameskip\b")
_LEGACY_ID_PATTERN = re.compile(r"\w+(-v[04])?")  # Pong-v4, Pong-v0 or Pong; other packages use this form too


def import_ale() -> Any:
    return import_optional("ale_py", "atari", "Atari")


def register_ale_ids(env_id: str) -> None:
    """Import ale_py, which registers its ids with Gymnasium, if `env_id` may be one of them."""
    import gymnasium

    if _ALE_ID_PATTERN.match(env_id):
        import_ale()
    elif _LEGACY_ID_PATTERN.fullmatch(env_id):
        registered_names = {spec.name for spec in gymnasium.registry.values()}
        if env_id.partition("-")[0] in registered_names:
            return
        if env_id.endswith("-v4"):
            import_ale()
        else:
            with suppress(BadInput):  # Gymnasium reports the unknown id
                import_ale()


def get_v5_id(game: str) -> str:
    return f"ALE/{import_ale().registration.rom_id_to_name(game)}-v5"


@cache
def list_games() -> dict[str, str]:
    """Return every ROM id, keyed by its alphanumeric characters."""
    return {game.replace("_", ""): game for game in import_ale().roms.get_all_rom_ids()}


def resolve_game(name: str) -> str:
    """Return the ROM id for any spelling of `name`, such as ms-pacman, MsPacman or "Ms. Pac-Man"."""
    key = "".join(filter(str.isalnum, name.lower()))
    game = list_games().get(key)
    if game in MULTIPLAYER_GAMES:
        raise BadInput(f"the Atari game {name[:60]!r} needs two or more players, so it has no ALE/…-v5 environment")
    if game:
        return game
    names = {key: game.replace("_", "-") for key, game in list_games().items() if game not in MULTIPLAYER_GAMES}
    match = find_closest_name(key, names)
    hint = f"did you mean atari:{names[match]}?" if match else f"try atari:pong, or any of {', '.join(names.values())}"
    raise BadInput(f"unknown Atari game {name[:60]!r}; {hint}")
