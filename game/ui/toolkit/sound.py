"""Synthesized sound effects. Audio errors are ignored, so the game runs without an audio device."""

import os
import threading
from contextlib import suppress

import numpy as np
import pygame

from qscope.core.mdp import Array

from .process_settings import DUMMY_AUDIO_DRIVER

SAMPLE_RATE = 22_050
VOLUME = 0.16
# Each note is (start frequency in Hz, end frequency in Hz, duration in seconds).
SOUND_NOTES = {
    "dot": [(520, 700, 0.05)],
    "power": [(300, 600, 0.09), (400, 900, 0.12)],
    "ghost": [(500, 1400, 0.16), (1400, 1400, 0.06)],
    "caught": [(480, 360, 0.14), (360, 250, 0.14), (250, 90, 0.3)],
    "won": [(pitch, pitch, 0.1) for pitch in (523, 659, 784)] + [(1047, 1047, 0.32)],
}


def synthesize_waveform(notes: list[tuple[int, int, float]]) -> Array:
    """Return the 16-bit mono samples of `notes`, which has the format of a SOUND_NOTES value."""
    waveforms = []
    for start_frequency, end_frequency, seconds in notes:
        progress = np.linspace(0, 1, int(SAMPLE_RATE * seconds))
        phase = 2 * np.pi * np.cumsum(start_frequency + (end_frequency - start_frequency) * progress) / SAMPLE_RATE
        waveforms.append((np.sin(phase) + np.sin(3 * phase) / 5) * np.minimum(20 * progress, 1) * (1 - progress) ** 0.7)
    return (np.concatenate(waveforms) * VOLUME * 2**15).astype(np.int16)


class SoundPlayer:
    """Plays sound effects. It initializes the mixer lazily, on a background thread, separately from the display."""

    def __init__(self) -> None:
        self._sounds: dict[str, pygame.mixer.Sound] = {}
        self._init_thread: threading.Thread | None = None

    def ensure_started(self) -> None:
        if self._init_thread is None:
            self._init_thread = threading.Thread(target=self._init_mixer, daemon=True)
            self._init_thread.start()

    def _init_mixer(self) -> None:
        dummy_driver = (
            os.environ.pop("SDL_AUDIODRIVER") if os.environ.get("SDL_AUDIODRIVER") == DUMMY_AUDIO_DRIVER else None
        )
        saved_stderr = os.dup(2)
        try:
            with open(os.devnull, "w") as null_file, suppress(pygame.error):
                os.dup2(null_file.fileno(), 2)  # ALSA writes errors to stderr
                pygame.mixer.quit()
                pygame.mixer.init(SAMPLE_RATE, -16, 1, 512, allowedchanges=0)
                self._sounds = {
                    name: pygame.mixer.Sound(synthesize_waveform(notes).tobytes())
                    for name, notes in SOUND_NOTES.items()
                }
        finally:
            os.dup2(saved_stderr, 2)
            os.close(saved_stderr)
            os.environ.update({"SDL_AUDIODRIVER": dummy_driver} if dummy_driver else {})

    def play_sound(self, name: str) -> None:
        if name in self._sounds:
            with suppress(pygame.error):  # a user's environment may have shut pygame's audio down
                self._sounds[name].play()
