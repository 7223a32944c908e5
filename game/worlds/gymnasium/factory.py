"""Open a Gymnasium environment: inspect it in its host, and build the matching world class."""

from collections.abc import Mapping
from typing import Any

from qscope.game.worlds.validation import validate_fields
from qscope.game.worlds.world import World
from qscope.game.worlds.world_types import Origin, WorldSettings
from qscope.isolation.randomness import UnseededGeneratorError

from .image_world import ImageGymWorld
from .inspection import inspect_environment
from .live_world import LiveGymWorld
from .runtime.arguments import decode_arguments
from .runtime.hosts import EnvHosts
from .runtime.source import EnvSource
from .tabular_world import TabularGymWorld


def open_gym_world(origin: Origin, settings: Mapping[str, Any], saved_layout: Mapping[str, Any] | None = None) -> World:
    """Open the environment `origin` with `settings`.

    `saved_layout` holds the StateIndexer fields of a save or a recording, if one is being restored.
    """
    settings = dict(settings)
    source = EnvSource(
        origin, decode_arguments(settings.pop("env_args", None) or {}), is_saved=saved_layout is not None
    )
    requested_limit = validate_fields(WorldSettings, {"max_steps": settings.get("max_steps", 0)}).max_steps
    try:
        return _open_in_hosts(EnvHosts(source, source.is_callers_code), source, settings, requested_limit, saved_layout)
    except UnseededGeneratorError:
        return _open_in_hosts(EnvHosts(source, is_local=False), source, settings, requested_limit, saved_layout)


def _open_in_hosts(
    hosts: EnvHosts,
    source: EnvSource,
    settings: dict[str, Any],
    requested_limit: int,
    saved_layout: Mapping[str, Any] | None,
) -> World:
    (lease,) = hosts.acquire()
    env_info, indexer, nodes, model = lease.host.call(inspect_environment, source, requested_limit, saved_layout)
    if env_info.pool.image_space:
        return ImageGymWorld(hosts, env_info, indexer, settings)
    if model is None:
        return LiveGymWorld(hosts, env_info, indexer, settings)
    return TabularGymWorld(hosts, env_info, indexer, settings, nodes, model)
