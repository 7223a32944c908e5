"""The dialog that lists the environment checker's findings."""

from collections.abc import Callable
from functools import partial

from pygame import FRect

from qscope.game.services.env_inspector import has_episode
from qscope.game.ui.toolkit.builder import UiBuilder
from qscope.game.ui.toolkit.dialog import Dialog
from qscope.game.ui.toolkit.layer import Layer
from qscope.game.viewmodels.formatting import capitalize_first
from qscope.game.worlds import World
from qscope.game.worlds.findings import Finding

WIDTH = 620.0
HEADER_HEIGHT = 36
LINE_HEIGHT = 18


class FindingsDialog(Dialog):
    def __init__(self, world: World, findings: list[Finding], on_replay: Callable[[Finding], object]) -> None:
        super().__init__()
        self.world = world
        self.findings = findings
        self.on_replay = on_replay
        self.initial_focus = next((finding.kind for finding in findings if has_episode(world, finding)), "close")

    def compute_rect(self, layer: Layer) -> FRect:
        line_count = sum(len(layer.canvas.wrap_text(finding.text, WIDTH - 50)) for finding in self.findings)
        self.size = WIDTH, 76 + LINE_HEIGHT * line_count + (HEADER_HEIGHT + 10) * len(self.findings)
        return super().compute_rect(layer)

    def draw(self, ui: UiBuilder, area: FRect) -> None:
        y = self.draw_title(ui, area, f"What is wrong with {self.world.title}").top
        for finding in self.findings:
            ui.canvas.draw_text(finding.kind, area.left, y + 15, 14, ui.theme.bad, bold=True)
            if has_episode(self.world, finding):
                rect = FRect(area.right - 76, y, 76, 30)
                tooltip = "Watch the episode that shows it."
                ui.add_button(
                    finding.kind, rect, "Play it", partial(self._replay_finding, finding), tooltip, style="#accent"
                )
            text = f"{capitalize_first(finding.text)}."
            text_rect = FRect(area.left, y + HEADER_HEIGHT, area.width, area.bottom - y - HEADER_HEIGHT)
            y = ui.canvas.draw_paragraph(text, text_rect) + 10

    def _replay_finding(self, finding: Finding) -> None:
        self.close()
        self.on_replay(finding)
