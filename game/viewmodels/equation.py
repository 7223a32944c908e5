"""Lines of text whose terms are coloured by their role in an update."""

from collections.abc import Iterable
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple


class Role(Enum):
    PLAIN = auto()
    STATE = auto()  # s and its values
    REWARD = auto()
    NEXT_STATE = auto()  # s′ and its values


class Term(NamedTuple):
    text: str
    role: Role = Role.PLAIN


Equation = tuple[Term, ...]


def create_equation(*terms: str | Term) -> Equation:
    """Return `terms` as an equation. A string is a plain term."""
    return tuple(term if isinstance(term, Term) else Term(term) for term in terms)


def merge_terms(terms: Iterable[Term]) -> Equation:
    """Return `terms` without the empty ones, and with neighbours of the same role joined."""
    groups = groupby((term for term in terms if term.text), key=lambda term: term.role)
    return tuple(Term(join_terms(group), role) for role, group in groups)


def join_terms(terms: Iterable[Term]) -> str:
    """Return the text of `terms`."""
    return "".join(term.text for term in terms)


def slice_equation(equation: Equation, start: int, stop: int) -> Equation:
    """Return the characters of `equation` from index `start` up to `stop`, with their roles."""
    terms = []
    offset = 0
    for text, role in equation:
        terms.append(Term(text[max(start - offset, 0) : max(stop - offset, 0)], role))
        offset += len(text)
    return tuple(term for term in terms if term.text)
