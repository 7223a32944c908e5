"""The asset directory and the user's data directory."""

import os
from pathlib import Path

import platformdirs

from .paths import IS_CHECKOUT, ROOT

ASSETS_DIRECTORY = ROOT / "assets"


def get_data_directory() -> Path:
    """Return the directory of the user's saves, recordings, exports and preferences."""
    default_directory = ROOT / "saves" if IS_CHECKOUT else platformdirs.user_data_path("qscope", appauthor=False)
    return Path(os.environ.get("QSCOPE_HOME") or default_directory).expanduser().absolute()
