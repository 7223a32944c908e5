"""Qscope: see Q-learning work.

    agent = qscope.train("cliff", learner="q-learning", steps=20_000, epsilon=0.1)
    qscope.evaluate(agent).score
    qscope.watch(agent)

Each name is imported on its first use, since numba is slow to load.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from qscope.core.paths import IS_CHECKOUT, ROOT

if TYPE_CHECKING:
    from qscope.agents.common.learner import Diverged
    from qscope.api.agent import Agent
    from qscope.api.agent_factories import load, solve, train
    from qscope.api.arguments import make
    from qscope.api.comparison import Comparison, compare
    from qscope.api.diagnostics import check
    from qscope.api.difference import Difference, diff
    from qscope.api.evaluation import Evaluation, evaluate
    from qscope.api.grading import grade
    from qscope.api.window import learn, play, watch
    from qscope.core.errors import BadInput

    __version__: str

if IS_CHECKOUT:
    __path__.insert(0, str(ROOT))

_EXPORT_MODULES = {
    "train": "api.agent_factories",
    "load": "api.agent_factories",
    "solve": "api.agent_factories",
    "evaluate": "api.evaluation",
    "diff": "api.difference",
    "grade": "api.grading",
    "check": "api.diagnostics",
    "compare": "api.comparison",
    "make": "api.arguments",
    "watch": "api.window",
    "play": "api.window",
    "learn": "api.window",
    "Agent": "api.agent",
    "Evaluation": "api.evaluation",
    "Difference": "api.difference",
    "Comparison": "api.comparison",
    "BadInput": "core.errors",
    "Diverged": "agents.common.learner",
}
__all__ = [
    "Agent",
    "BadInput",
    "Comparison",
    "Difference",
    "Diverged",
    "Evaluation",
    "check",
    "compare",
    "diff",
    "evaluate",
    "grade",
    "learn",
    "load",
    "make",
    "play",
    "solve",
    "train",
    "watch",
]


def _get_version() -> str:
    if IS_CHECKOUT:
        import tomllib

        return tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    from importlib import metadata

    return metadata.version("qscope")


def _load_export(name: str) -> object:
    if name == "__version__":
        return _get_version()
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)


if not TYPE_CHECKING:  # otherwise type checkers would accept any misspelt name
    __getattr__ = _load_export


def __dir__() -> list[str]:
    return [*globals(), *__all__, "__version__"]
