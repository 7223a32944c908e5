"""The editor of a reward design challenge, which places rewards and leaves the rest of the maze unchanged."""

from qscope.core.mdp import RUNNING
from qscope.game.modes.context import ModeContext
from qscope.game.modes.maze_editor import MazeEditMode
from qscope.game.services.players import Player
from qscope.game.viewmodels.formatting import capitalize_first
from qscope.game.viewmodels.scene import Scene

from .challenge_session import ChallengeSession
from .reward_design import PlacedRewards, RewardDesign


class RewardDesignMode(MazeEditMode):
    def __init__(self, context: ModeContext, challenge_session: ChallengeSession, design: RewardDesign) -> None:
        super().__init__(context)
        self.design = design
        self.brush_reward = design.spec.values[0]
        self._challenge_session = challenge_session
        self._reward_history: list[PlacedRewards] = []

    @property
    def rewards(self) -> PlacedRewards:
        return self._challenge_session.rewards

    @property
    def agent(self) -> Player:
        """The agent that the verdict describes, and until there is one, the learner."""
        is_training = self.context.training.status.is_running
        evaluated_agent = None if is_training else self._challenge_session.evaluated_agent
        return evaluated_agent or self.context.agents.get_player("learner")

    def _set_rewards(self, rewards: PlacedRewards) -> None:
        self._challenge_session.set_rewards(rewards)
        self.world = self.context.training.target_world  # type: ignore[assignment]
        self.has_edited = True

    def extend_stroke(self, x: int, y: int) -> None:
        """Apply the brush to (`x`, `y`) if it is the first cell of the stroke, since rewards are few."""
        if not self._stroke_cells:
            self._stroke_cells.add((x, y))
            self.paint_cell(x, y)

    def paint_cell(self, x: int, y: int) -> None:
        """Place the brush's reward on the cell (`x`, `y`), or remove it if it is already there."""
        self.cursor = [x, y]
        rewards = {**self.rewards, (x, y): self.brush_reward}
        if rewards == self.rewards:
            del rewards[x, y]
        if violation := self.design.find_violation(rewards):
            self.context.messages.show_message(f"{capitalize_first(violation)}.", is_error=True)
            return
        self.context.messages.clear()
        self._reward_history.append(self.rewards)
        self._set_rewards(rewards)

    def step_forward(self) -> None:
        """Select the next reward value."""
        values = self.design.spec.values
        self.brush_reward = values[(values.index(self.brush_reward) + 1) % len(values)]

    def step_back(self) -> None:
        if self._reward_history:
            self._set_rewards(self._reward_history.pop())

    def restart_episode(self) -> None:
        """Remove every placed reward."""
        if self.rewards:
            self._reward_history.append(self.rewards)
            self._set_rewards({})

    def build_scenes(self) -> list[Scene]:
        agent = self.agent
        return [
            Scene(
                self.world,
                self.episode.start,
                RUNNING,
                policy=agent.policy if self.context.preferences.current.show_values else None,
                visit_counts=agent.visit_counts,
                heading="Make it take the pink route",
                counter_text=f"{len(self.rewards)} of {self.design.spec.count} placed",
                cursor=(self.cursor[0], self.cursor[1]),
                route=self.design.route,
            )
        ]

    def get_buttons(self) -> list[tuple[str, str]]:
        return [("Undo", "back")]

    def get_key_hints(self) -> list[str]:
        return ["Arrows move", "Space place or remove", "N next reward", "T train", "B undo", "R clear", "M map"]
