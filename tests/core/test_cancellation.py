"""The cancel token."""

import pickle
from concurrent.futures import CancelledError

import pytest

from qscope.core.cancellation import CancelToken
from qscope.isolation.activity import REQUEST_CANCEL_TOKEN


def test_token_raises_only_after_cancel():
    cancel_token = CancelToken()
    cancel_token.raise_if_cancelled()
    cancel_token.cancel()
    with pytest.raises(CancelledError):
        cancel_token.raise_if_cancelled()


def test_token_follows_its_condition_and_raises_its_error_type():
    pending_commands = ["pause"]
    cancel_token = CancelToken(condition=lambda: pending_commands, error_type=InterruptedError)
    with pytest.raises(InterruptedError):
        cancel_token.raise_if_cancelled()
    pending_commands.clear()
    assert not cancel_token.is_cancelled


def test_request_token_can_be_sent_to_a_worker():
    assert not pickle.loads(pickle.dumps(REQUEST_CANCEL_TOKEN)).is_cancelled
