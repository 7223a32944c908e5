"""A script can open and close the window with no lasting change to the process state."""

import os
import signal
import sys

import pygame
import pytest

from qscope.game.app.launch_options import LaunchOptions
from qscope.game.ui.main_window import App, run_window
from qscope.game.worlds import BadInput, open_world


@pytest.fixture
def get_process_state(monkeypatch):
    monkeypatch.setenv("SDL_VIDEO_X11_WMCLASS", "mine")
    for name in "SDL_WINDOWS_DPI_AWARENESS", "SDL_AUDIODRIVER":
        monkeypatch.delenv(name, raising=False)
    return lambda: (dict(os.environ), sys.getswitchinterval(), *map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))


@pytest.mark.long
def test_window_opens_twice_and_restores_process_state(get_process_state, monkeypatch, unexpected_errors):
    original_run_frame = App.run_frame
    frame_results = []

    def run_frame_and_quit(app, seconds):
        frame_results.append(original_run_frame(app, seconds))
        if len(frame_results) >= 5:
            pygame.event.post(pygame.Event(pygame.QUIT))  # the last QUIT event remains in the queue

    monkeypatch.setattr(App, "run_frame", run_frame_and_quit)
    initial_state = get_process_state()
    for _ in range(2):
        frame_results.clear()
        assert run_window(LaunchOptions("learn", open_world("cliff"))) == 0
        assert len(frame_results) == 6 and frame_results[0]
        assert get_process_state() == initial_state


@pytest.mark.long
def test_failed_open_restores_process_state(get_process_state, monkeypatch):
    def raise_bad_input(app, launch):
        raise BadInput("no such file")

    monkeypatch.setattr(App, "_apply_launch_options", raise_bad_input)
    initial_state = get_process_state()
    with pytest.raises(BadInput):
        run_window(LaunchOptions())
    assert get_process_state() == initial_state
