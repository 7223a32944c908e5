"""DQN's hyperparameters. Each component of the algorithm can be disabled."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from qscope.agents.common.exploration import interpolate_schedule
from qscope.agents.common.settings import (
    MAX_STEPS,
    Schedule,
    ScheduleUnit,
    Settings,
    create_steps_setting,
    create_unit_setting,
    define_setting,
)

from .input_selection import normalize_input_name

MAX_N_STEP = 16
MAX_HIDDEN_LAYERS = 4
REWARDS_UNCHANGED = 0  # the indices of the options of `rewards`
REWARDS_SQUARE_ROOT = 1
UNIT_DESCRIPTIONS = {"root": "Q counts each reward as its square root.", "sign": "Q counts each reward as +1 or −1."}


def _parse_layer_sizes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return value.lower().replace("x", " ").replace("×", " ").replace(",", " ").split()


def _parse_input_names(value: Any) -> Any:
    names = value.replace("+", ",").split(",") if isinstance(value, str) else value
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        return value
    return sorted({*map(normalize_input_name, names)} - {"", "none"})


InputNames = Annotated[tuple[str, ...], BeforeValidator(_parse_input_names)]
LayerSizes = Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], BeforeValidator(_parse_layer_sizes)]


class DQNSettings(Settings):
    panel_fields = ("learning_rate", "gamma", "epsilon", "batch")

    learning_rate: float = define_setting(
        0.003,
        "Learning rate",
        "The step size of the Adam optimizer.",
        gt=0,
        le=100,
        slider_stops=(0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.05, 0.1),
    )
    learning_rate_end: float = define_setting(
        0.0001, "Final learning rate", "The learning rate at the end of its schedule.", ge=0, le=100
    )
    learning_rate_schedule: Schedule = define_setting(
        "linear", "Rate schedule", "How the learning rate decays to its final value."
    )
    learning_rate_steps: int = create_steps_setting(
        "Rate decay ends", "When the learning rate reaches its final value."
    )
    learning_rate_wait_steps: int = define_setting(
        0, "Rate decay starts", "When the learning rate starts to decay.", ge=0, le=MAX_STEPS
    )
    learning_rate_unit: ScheduleUnit = create_unit_setting()
    batch: int = define_setting(
        256,
        "Batch size",
        "The number of transitions in each gradient step.",
        ge=1,
        le=4096,
        slider_stops=(1, 8, 16, 32, 64, 128, 256, 512, 1024),
    )
    replay: bool = define_setting(
        True, "Replay", "Sample transitions from a replay buffer. If off, only the newest are used."
    )
    replay_size: int = define_setting(
        100_000,
        "Replay size",
        "The capacity of the replay buffer, in transitions.",
        requires_restart=True,
        ge=1,
        le=1_000_000,
    )
    target_network: bool = define_setting(
        True, "Target network", "Compute TD targets with a delayed copy of the network, which stabilizes them."
    )
    target_rate: float = define_setting(
        0.1,
        "Target rate τ",
        "The fraction by which the target network moves toward the online one; 1 copies it.",
        gt=0,
        le=1,
    )
    target_every: int = define_setting(
        1, "Target every", "Gradient steps between updates of the target network.", ge=1, le=1_000_000
    )
    double: bool = define_setting(
        True,
        "Double",
        "The online network selects the next action and the target network evaluates it, to reduce overestimation.",
    )
    n_step: int = define_setting(
        1, "n-step", "The number of rewards in a TD target before it bootstraps.", ge=1, le=MAX_N_STEP
    )
    worlds: int = define_setting(
        64,
        "Parallel worlds",
        "The number of parallel environments. Each joint step is followed by one gradient step.",
        requires_restart=True,
        ge=1,
        le=512,
    )
    layers: LayerSizes = define_setting(
        (64, 64),
        "Layers",
        "The size of each hidden layer, as in 64,64.",
        requires_restart=True,
        max_length=MAX_HIDDEN_LAYERS,
    )
    layer_norm: bool = define_setting(
        True, "LayerNorm", "Normalise each hidden layer, which stabilizes training.", requires_restart=True
    )
    input: Literal["features", "tensor", "pixels", "planes"] = define_setting(
        "features",
        "Input",
        "The network's input encoding. Fetch also offers a tensor and pixels; Munch has planes.",
        requires_restart=True,
    )
    without_inputs: InputNames = define_setting(
        (), "Inputs off", "The input features to leave out, as in position,velocity.", requires_restart=True
    )
    normalise: bool = define_setting(
        False,
        "Normalise inputs",
        "Standardize each input by its running mean and standard deviation.",
        requires_restart=True,
    )
    weights: Literal["uniform", "glorot"] = define_setting(
        "uniform", "Initial weights", "The distribution of the initial weights.", requires_restart=True
    )
    value_scale: float = define_setting(
        0,
        "Value scale",
        "The Q-value of a network output of 1; 0 derives it from the observed rewards.",
        requires_restart=True,
        ge=0,
        le=1e6,
    )
    beta2: float = define_setting(0.999, "Adam β₂", "The decay rate of Adam's mean squared gradient.", ge=0, lt=1)
    warmup_steps: int = define_setting(
        0,
        "Warm up for",
        "Transitions to collect before the first gradient step.",
        requires_restart=True,
        ge=0,
        le=1_000_000,
    )
    rewards: Literal["given", "root", "sign"] = define_setting(
        "given",
        "Reward transform",
        "Learn from the given rewards, their square roots, or their signs.",
        requires_restart=True,
    )
    life_ends: bool = define_setting(
        False, "Life loss is terminal", "Treat the loss of a life as a terminal state in TD targets."
    )
    loss_reward: float = define_setting(
        0,
        "Failure reward",
        "Replaces the reward of a transition that ends in failure; 0 disables this.",
        ge=-1e6,
        le=1e6,
    )
    loss_copies: int = define_setting(
        1, "Failure oversampling", "How many times a transition that ends in failure is stored.", ge=1, le=2
    )

    def get_inactive_settings(self) -> dict[str, str]:
        """Return the settings that have no effect given the others, each with the reason."""
        inactive = super().get_inactive_settings() | self._get_inactive_schedule(
            "learning_rate", "learning_rate_steps", "learning_rate_wait_steps", "learning_rate_unit"
        )
        if not self.replay:
            inactive |= dict.fromkeys(("batch", "replay_size", "loss_copies"), "replay is off")
        if not self.target_network:
            inactive |= dict.fromkeys(("target_rate", "target_every"), "target_network is off")
            if self.double:
                inactive["double"] = "target_network is off"
        if self.normalise and self.input != "features":
            inactive["normalise"] = f"it scales features, and the input is {self.input}"
        if self.layer_norm and not self.layers:
            inactive["layer_norm"] = "there are no hidden layers"
        return inactive

    @property
    def units_description(self) -> str:
        """A sentence on the units of Q if rewards are transformed, and otherwise an empty string."""
        return UNIT_DESCRIPTIONS.get(self.rewards, "")

    def compute_learning_rate(self, time: float) -> float:
        """Return the learning rate at `time`, which is counted in `learning_rate_unit`."""
        start = self.learning_rate_wait_steps
        progress = (time - start) / max(self.learning_rate_steps - start, 1)
        schedule = self.get_option_index("learning_rate_schedule", self.learning_rate_schedule)
        return interpolate_schedule(schedule, self.learning_rate, self.learning_rate_end, progress)
