"""The user's selection of map, metric and tab, and of what the network page shows."""

from qscope.agents.deep.analysis.units import UnitId
from qscope.core.mdp import Array
from qscope.game.viewmodels.network.phases import Phase


class NetworkSelection:
    """What the network page shows. The experiment, which is the disabled units and the edited input, acts on a copy."""

    def __init__(self) -> None:
        self.is_visible = False
        self.row = 0  # of the batch, modulo its size
        self.disabled_units: frozenset[UnitId] = frozenset()
        self.select_phase(Phase.TARGETS)

    def toggle_page(self) -> None:
        self.is_visible = not self.is_visible

    def select_phase(self, phase: Phase) -> None:
        """Show `phase`, with the tab and the view that suit it."""
        self.phase = phase
        self.tab = "replay" if phase in (Phase.STORE, Phase.SAMPLE) else "network"
        self.shows_gradients = phase == Phase.GRADIENT
        self.show_next_state(phase == Phase.TARGET_UPDATE)

    def select_tab(self, tab: str) -> None:
        self.tab = tab

    def select_row(self, row: int) -> None:
        self.row = row
        self.edited_observation: Array | None = None

    def show_gradients(self, is_enabled: bool) -> None:
        self.shows_gradients = is_enabled

    def show_next_state(self, is_enabled: bool) -> None:
        self.shows_next_state = is_enabled
        self.edited_observation = None

    def toggle_unit(self, unit_id: UnitId) -> None:
        self.disabled_units ^= {unit_id}
        self.shows_gradients = False

    @property
    def has_experiment(self) -> bool:
        return bool(self.disabled_units) or self.edited_observation is not None

    def reset_experiment(self) -> None:
        self.disabled_units = frozenset()
        self.edited_observation = None


class ViewSelection:
    """The selected views. An empty name lets the panel use its default."""

    def __init__(self) -> None:
        self.map_kind = ""
        self.metric = ""
        self.tab = "decision"  # the panel displayed beside the viewport in the compact layout
        self.is_presenting = False  # the viewport fills the screen
        self.is_home_visible = False
        self.network = NetworkSelection()
        self.is_training_visible = False  # during a game, the training panel opens only on request

    def toggle_training_panel(self) -> None:
        self.is_training_visible = not self.is_training_visible

    def select_map(self, map_kind: str) -> None:
        self.map_kind = map_kind

    def select_metric(self, name: str) -> None:
        self.metric = name

    def select_tab(self, name: str) -> None:
        self.tab = name
