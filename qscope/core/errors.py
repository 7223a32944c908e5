"""Exceptions for errors that the user can correct."""


class BadInput(ValueError):
    """Invalid user input. The message is one line that gives the cause and the fix."""


class UnboundedValueError(BadInput):
    """The optimal values of a world are infinite at γ = 1, so it has no exact solution."""


class UserCodeError(BadInput):
    """A user's environment or learner raised an exception, timed out, or returned an invalid value."""


class CodeRequiredError(UserCodeError):
    """An operation on a save of a user's learner requires that learner's source code."""
