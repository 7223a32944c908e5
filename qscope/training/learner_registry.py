"""Resolves built-in and user-defined learners by name."""

import logging
import os
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qscope.agents.common.learner import Learner
from qscope.agents.registry import LEARNERS
from qscope.game.worlds import BadInput, World
from qscope.game.worlds.python_files import parse_file_reference
from qscope.isolation.messages import Sources

if TYPE_CHECKING:
    from qscope.agents.user.loader import LearnerCode


@dataclass(frozen=True)
class UserLearnerRef:
    """A user-defined learner's name and class. A plain string never executes a file.

    Two references are equal if their names are, so a reloaded file and its saves count as the same learner.
    """

    name: str  # FILE.py:Name, or the name of a class that was passed directly
    learner_class: Any = field(compare=False)
    origin: str | type | None = field(default=None, compare=False)  # None if it comes from a save, which has no code

    @property
    def file(self) -> Path | None:
        file_reference = parse_file_reference(self.name) if self.origin else None
        return file_reference[0] if file_reference else None

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return load_user_learner, (self.origin, self.learner_class.code.sources)  # another process loads the same code

    def __deepcopy__(self, memo: object) -> "UserLearnerRef":
        return self


LearnerRef = str | UserLearnerRef  # a string is the name of a built-in learner


def get_learner_class(learner: LearnerRef) -> type[Learner]:
    """Return the class that implements `learner`."""
    return learner.learner_class if isinstance(learner, UserLearnerRef) else LEARNERS[learner]


def get_short_name(learner: LearnerRef) -> str:
    """Return the name of `learner` without its directory."""
    return os.path.basename(str(learner))


def is_user_learner(learner: object) -> bool:
    file_reference = isinstance(learner, str | os.PathLike) and parse_file_reference(os.fspath(learner))
    return isinstance(learner, type) or bool(file_reference)


def _list_state_formats(world: World, prefers_index: bool) -> Any:
    from .state_formats import list_state_formats  # it imports Gymnasium, which Qscope's own form does not need

    return list_state_formats(world, prefers_index)


def _create_learner_class(code: "LearnerCode") -> Any:
    """Return the Learner subclass for `code`, and log how its class was interpreted."""
    from qscope.agents.user.learner import UserLearner

    learner_class = UserLearner.from_code(code, _list_state_formats)
    if learner_class.description:
        logging.getLogger("qscope").info(learner_class.description)
    return learner_class


def load_user_learner(origin: str | os.PathLike[str] | type, sources: Sources | None = None) -> UserLearnerRef:
    """Load a learner from `origin`: a class, or FILE.py[:Name], which is executed.

    `sources` replaces the contents of the files that it names.
    """
    from qscope.agents.user.loader import LearnerCode

    if isinstance(origin, type):
        return UserLearnerRef(origin.__name__, _create_learner_class(LearnerCode.from_class(origin)), origin)
    file_reference = parse_file_reference(os.fspath(origin))
    if file_reference is None:
        raise BadInput(f"{origin} is not a Python file; specify one, as in my_learner.py")
    code = LearnerCode.from_file(*file_reference, sources)
    code.get_learner_spec()  # its errors name the file themselves
    try:
        learner_class = _create_learner_class(code)
        name = f"{file_reference[0]}:{file_reference[1] or learner_class.title}"
        learner = UserLearnerRef(name, learner_class, name)
    except BadInput as error:
        raise BadInput(f"{file_reference[0]}: {error}") from None
    # A class is always in a reference cycle, so `learner_class` would keep the worker until a garbage collection.
    weakref.finalize(learner, code.release_host).atexit = False
    return learner
