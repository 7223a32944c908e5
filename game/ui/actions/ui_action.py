"""The declaration of one action of the user interface, as opposed to an action in a world."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto

from .context import ActionContext


class KeyScope(Enum):
    """Where a key binding applies. No binding applies while a dialog is open."""

    HOME = auto()  # on the Home page
    WINDOW = auto()  # on every other page
    VIEWPORT = auto()  # while the viewport is visible, after WINDOW and after the keys of the world's actions
    PHASES = auto()  # while the network page shows the phases of an update, before every other scope


@dataclass(frozen=True, eq=False)
class UiAction:
    id: str  # also the name of its button's control
    handler: Callable[[ActionContext], object]
    _: KW_ONLY
    title: str = ""  # the text of its button, unless that depends on the state
    description: str = ""  # the tooltip of its button, without the key and the final period
    keys: Mapping[KeyScope, str] = field(default_factory=dict)
    is_enabled: Callable[[ActionContext], bool] = lambda context: True
    has_key_repeat: bool = False  # whether its VIEWPORT or PHASES key repeats while held

    @property
    def key_label(self) -> str:
        """The first of `keys` as it is displayed, or an empty string."""
        return next(iter(self.keys.values()), "").replace("-", "−")

    @property
    def tooltip(self) -> str:
        return f"{self.description} ({self.key_label})." if self.keys else f"{self.description}."
