"""The location of Qscope's source code, and the suffixes of users' code."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# In a checkout, `game`, `agents` and `assets` are siblings of the package directory; installed, they are inside it.
IS_CHECKOUT = (PACKAGE_DIRECTORY.parent / "pyproject.toml").exists() and (PACKAGE_DIRECTORY.parent / "game").is_dir()
ROOT = PACKAGE_DIRECTORY.parent if IS_CHECKOUT else PACKAGE_DIRECTORY

NOTEBOOK_SUFFIX = ".ipynb"
PYTHON_SUFFIXES = (".py", NOTEBOOK_SUFFIX)
