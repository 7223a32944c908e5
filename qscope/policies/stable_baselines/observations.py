"""Find the form of a world's observations that a model was trained on, from the model's observation space."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from qscope.core.mdp import Array
from qscope.game.worlds import World
from qscope.game.worlds.atari.standard import FRAME_SHAPE, StandardAtari
from qscope.game.worlds.atari.world import Atari
from qscope.game.worlds.gymnasium.world import GymWorld
from qscope.game.worlds.world_env import WorldInput

from .space_specs import UNBOUNDED, Batch, FrameStack, SpaceSpec, describe_space, to_batch

MAX_STACKED_FRAMES = 64


class ObservationSource(NamedTuple):
    """One form of the observations of `world`. `encode` converts a batch of states to an array or a dict of arrays."""

    world: World
    specs: dict[str, SpaceSpec]
    encode: Callable[[Array], Any]
    description: str = ""  # empty for the environment's own form


class ObservationReader(NamedTuple):
    """A source, and the vector wrappers that lie between it and a model."""

    source: ObservationSource
    transposed_keys: frozenset[str]  # VecTransposeImage has moved their channels first
    stacks: dict[str, FrameStack]
    is_exact: bool  # the types and the bounds agree, and not just the shapes

    def read_frames(self, states: Array) -> Batch:
        """Return the observations of `states` before VecNormalize and VecFrameStack."""
        batch = to_batch(self.source.encode(states))
        return {key: np.moveaxis(part, -1, 1) if key in self.transposed_keys else part for key, part in batch.items()}

    def get_last_frames(self, batch: Batch) -> Batch:
        """Return the newest frame of each stacked observation in `batch`."""
        frames = dict(batch)
        for key, stack in self.stacks.items():
            frames[key] = np.split(batch[key], stack.frame_count, axis=1 if stack.axis == 0 else -1)[-1]
        return frames


def _list_gym_sources(world: GymWorld) -> Iterator[ObservationSource]:
    space = world.pool.observation_space

    def encode_native(states: Array) -> Any:
        if not isinstance(space, spaces.Dict):
            return states[:, : len(world.field_names)].astype(space.dtype).reshape(len(states), *space.shape or ())
        observations = [world.to_jsonable_state(state) for state in states]
        return {key: np.array([item[key] for item in observations], part.dtype) for key, part in space.items()}

    def encode_flat(states: Array) -> Array:
        return np.array([spaces.flatten(space, world.to_jsonable_state(state)) for state in states])

    yield ObservationSource(world, describe_space(space), encode_native)
    if not world.pool.text_keys:
        specs = describe_space(spaces.flatten_space(space))
        yield ObservationSource(world, specs, encode_flat, "the observations of FlattenObservation")


def list_sources(world: World) -> Iterator[ObservationSource]:
    """Yield the forms of the observations of `world`, the most usual first."""
    if isinstance(world, Atari):
        standard_world = StandardAtari(world)
        specs = describe_space(spaces.Box(0, 255, FRAME_SHAPE, np.uint8))
        yield ObservationSource(standard_world, specs, standard_world.get_images, "AtariWrapper's preprocessing")
    if isinstance(full_world := world.with_full_resolution(), GymWorld):
        yield from _list_gym_sources(full_world)
    for name in (None, *world.input_types):
        world_input = WorldInput(world, name)
        description = f"the observations of make(…, input={name!r})" if name else ""
        yield ObservationSource(world_input.world, describe_space(world_input.space), world_input.encode, description)


def _is_transposed(model_spec: SpaceSpec, spec: SpaceSpec) -> bool:
    """Return whether Stable-Baselines3 takes `spec` for an image with its channels last, as in `model_spec`."""
    is_image = len(spec.shape) == 3 and spec.dtype == model_spec.dtype == "uint8"
    return bool(is_image and (spec.low == 0).all() and (spec.high == 255).all() and np.argmin(spec.shape) != 0)


def _find_frame_stack(model_spec: SpaceSpec, spec: SpaceSpec) -> FrameStack | None:
    if model_spec.type_name == spec.type_name == "Box" and spec.shape:
        for axis in (-1, 0):
            frame_count = model_spec.shape[axis] // spec.shape[axis] if model_spec.shape else 0
            if 1 < frame_count <= MAX_STACKED_FRAMES and spec.low.repeat(frame_count, axis).shape == model_spec.shape:
                return FrameStack(frame_count, axis)
    return None


def _has_repeated_bounds(spec: SpaceSpec, stack: FrameStack) -> bool:
    """Return whether the bounds of `spec` repeat along the stack's axis, as VecFrameStack writes them."""
    groups = np.stack([spec.low, spec.high], axis=-1)
    groups = np.moveaxis(groups, 0 if stack.axis == 0 else -2, 0)
    return bool((groups == groups[:: stack.frame_count].repeat(stack.frame_count, 0)).all())


def _fit_source(model_specs: dict[str, SpaceSpec], source: ObservationSource) -> ObservationReader | None:
    if model_specs.keys() != source.specs.keys():
        return None
    transposed_keys = set()
    stacks = {}
    is_exact = True
    for key, model_spec in model_specs.items():
        spec = source.specs[key]
        if _is_transposed(model_spec, spec):
            transposed_keys.add(key)
            spec = spec._replace(low=np.moveaxis(spec.low, -1, 0), high=np.moveaxis(spec.high, -1, 0))
        if stack := _find_frame_stack(model_spec, spec):
            stacks[key] = stack
            spec = spec._replace(low=spec.low.repeat(*stack), high=spec.high.repeat(*stack))
        if spec.shape != model_spec.shape:
            return None
        has_same_bounds = np.allclose(spec.low, model_spec.low) and np.allclose(spec.high, model_spec.high)
        # A one-hot encoding depends on the bounds. For a stack, they tell it from a wider observation of another world.
        if not has_same_bounds and (model_spec.type_name != "Box" or stack):
            is_unbounded = not source.world.capabilities.is_external and (spec.high == UNBOUNDED).all()
            if not (stack and is_unbounded and _has_repeated_bounds(model_spec, stack)):
                return None
        is_exact &= bool(has_same_bounds) and (spec.type_name, spec.dtype) == (model_spec.type_name, model_spec.dtype)
    return ObservationReader(source, frozenset(transposed_keys), stacks, is_exact)


def find_reader(model_specs: dict[str, SpaceSpec], world: World) -> ObservationReader | None:
    """Return the reader that gives the observations of `world` in the space of `model_specs`, or None."""
    readers = filter(None, (_fit_source(model_specs, source) for source in list_sources(world)))
    return min(readers, key=lambda reader: (not reader.is_exact, bool(reader.stacks)), default=None)
