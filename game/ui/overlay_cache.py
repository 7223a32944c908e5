"""A world view with its cached, asynchronously computed overlays."""

import time

import numpy as np

from qscope.agents.common.policy import Policy
from qscope.agents.deep.analysis.inspection import SaliencyMap, compute_saliency
from qscope.agents.deep.policy import QNetworkPolicy
from qscope.core.mdp import Array
from qscope.game.rendering.overlays.value_map import GreedyPath, ValueMap
from qscope.game.rendering.scene_renderer import compute_scene_map, compute_scene_path, create_view
from qscope.game.rendering.worlds.base import Overlay
from qscope.game.services.jobs import AsyncValue, JobRunner
from qscope.game.viewmodels.scene import Scene
from qscope.isolation.background import BackgroundCaller

MAP_REFRESH_SECONDS = 0.1
MAX_UNTHROTTLED_CELLS = 100  # a map up to this size updates on every policy change, like its action labels


class OverlayCache:
    def __init__(self, jobs: JobRunner, scene: Scene) -> None:
        self.view = create_view(scene.world)
        self._jobs = jobs
        self.view.caller = BackgroundCaller()
        self._map: AsyncValue[ValueMap | None] = AsyncValue(jobs)
        self._path: AsyncValue[GreedyPath | None] = AsyncValue(jobs)
        self._saliency: AsyncValue[SaliencyMap] = AsyncValue(jobs)
        self._saliency_shape: object = None
        self._map_time = 0.0
        self._map_key = object()
        self.overlay = Overlay()
        self.is_stale = False

    def get_saliency(self, policy: Policy | None, observation: Array) -> SaliencyMap | None:
        """Return the latest saliency map of `policy` at `observation`, or None if it has none or is no Q-network."""
        if not isinstance(policy, QNetworkPolicy):
            return None
        if self._saliency_shape != policy.encoding.shape:
            self._saliency = AsyncValue(self._jobs)
            self._saliency_shape = policy.encoding.shape
        return self._saliency.get_latest_result(
            (policy, observation.tobytes()), lambda: compute_saliency(policy, observation), policy
        )

    def get_overlay(self, scene: Scene, map_kind: str, true_policy: Policy | None, skip_throttle: bool) -> Overlay:
        """Return the latest overlay of `map_kind` for `scene`, and request an update in the background.

        `true_policy` provides the true values for the error map. Large maps update at most once per MAP_REFRESH_SECONDS
        unless `skip_throttle` is true.
        """
        view = self.view
        view.world = scene.world
        if scene.policy is None or not scene.has_overlay:
            self.overlay = Overlay()
            self.is_stale = False
            return self.overlay
        if view.custom_maps:
            self.overlay = Overlay(
                saliency=self.get_saliency(scene.policy, scene.observation) if map_kind == "looks" else None
            )
            return self.overlay
        view.track_scene(scene)
        map_key = view.get_map_key(scene.state), map_kind, scene.world
        skip_throttle = skip_throttle or (
            self._map.value is not None and self._map.value.cell_values.size <= MAX_UNTHROTTLED_CELLS
        )
        self.is_stale = (
            not skip_throttle and map_key == self._map_key and time.monotonic() < self._map_time + MAP_REFRESH_SECONDS
        )
        if not self.is_stale:
            self._map_time = time.monotonic()
            self._map_key = map_key
            observation_key = None if scene.world.tabular is not None else scene.observation.tobytes()
            self._map.get_latest_result(
                (map_key, observation_key, scene.policy, true_policy),
                lambda: compute_scene_map(view, scene, map_kind, true_policy),
                scene.policy,
            )
        path = self._path.get_latest_result(
            (scene.observation.tobytes(), scene.status, scene.policy, scene.world),
            lambda: compute_scene_path(scene),
            scene.policy,
        )
        self.overlay = Overlay(self._map.value, path if path and np.array_equal(path.states[0], scene.state) else None)
        return self.overlay
