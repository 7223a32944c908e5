"""Frozen dataclasses that describe a world to every consumer except the learners."""

from .capabilities import Capabilities
from .controls import Controls
from .evaluation import EvaluationSpec
from .presentation import Presentation

__all__ = ["Capabilities", "Controls", "EvaluationSpec", "Presentation"]
