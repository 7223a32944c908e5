"""Gymnasium environments whose observations contain an image or feature planes."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from qscope.core.mdp import Array, Encoding, FrameSpec
from qscope.game.worlds.specs import Controls
from qscope.game.worlds.validation import BadInput

from .live_world import LiveGymWorld
from .runtime.hosts import EnvHosts
from .runtime.runner import GymState
from .runtime.spaces import unflatten_observation
from .runtime.state_indexer import StateIndexer
from .world import EnvInfo

MAX_TURN_BASED_FPS = 10  # an environment whose render_fps is at most this advances one step per key press


class ImageGymWorld(LiveGymWorld):
    """A world whose observation is the downsampled image as bytes, then any vector features, then the action mask."""

    input_types = ("pixels",)
    presentation = replace(LiveGymWorld.presentation, view_name="screen")
    frames: FrameSpec

    def __init__(self, hosts: EnvHosts, env_info: EnvInfo, indexer: StateIndexer, settings: dict[str, Any]) -> None:
        super().__init__(hosts, env_info, indexer, settings)
        assert self.pool.image_space
        self.family = "pictures"
        self.frames = self.pool.image_space.frames
        render_fps = self.pool.render_fps
        self.controls = Controls(steps_per_second=float(render_fps if render_fps > MAX_TURN_BASED_FPS else 0))

    def with_full_resolution(self) -> "ImageGymWorld":
        world = copy(self)
        world.pool = pool = self.pool.with_full_resolution()
        world.field_names = tuple(field.name for field in pool.fields)
        world.mask_offset = len(world.field_names) if self.indexer.masked else 0
        world.downsampled_world = self
        return world

    def observe(self, state: GymState) -> Array:
        if self.pool.is_downsampled or state.raw_observation is None:
            return state.observation
        return np.append(
            self.pool.flatten(state.raw_observation), state.observation[len(state.observation) - self.pool.mask_size :]
        )

    @property
    def extent(self) -> None:
        return None

    def get_notes(self) -> list[str]:
        notes = super().get_notes()
        original_size = self.pool.image_space.shape[:2] if self.pool.image_space else ()
        height, width = self.frames[1:3]
        if original_size == (height, width):
            return notes
        return [*notes, f"the network's input is {self.title}'s image downsampled to {height}×{width}"]

    def get_encoding(self, name: str) -> Encoding:
        vector_encoding = (
            self.indexer.create_encoding(self.field_names[self.pool.image_size :]) if self.indexer.lows else None
        )
        return self.frames.create_encoding(vector_encoding)

    def get_observed_image(self, observation: Array) -> Array:
        """Return the image in `observation` as the network receives it, with shape [height, width, channels]."""
        return observation[: self.frames.size].reshape(self.frames[1:]).astype(np.uint8)

    def parse_observation(self, value: Any) -> Array:
        try:
            observation = np.array(self.pool.flatten(value), float)
        except (TypeError, LookupError, ValueError):
            observation = np.zeros(0)
        if len(observation) != len(self.field_names):
            raise BadInput(
                f"invalid state of {self.title}; expected an observation in {self.pool.observation_space!r:.100}"
            )
        return observation

    def to_jsonable_state(self, state: Array) -> Any:
        image_space = self.pool.image_space
        assert image_space
        if self.pool.is_downsampled:
            return self.get_observed_image(state)
        image_size = image_space.space.low.size
        image = state[:image_size].astype(image_space.space.dtype).reshape(image_space.space.shape)
        return unflatten_observation(self.pool.observation_space, iter(state[image_size:]), image)
