"""Qscope's launcher in a checkout. Once installed, the command is `qscope`."""

import sys

from qscope.cli import main

if __name__ == "__main__":
    sys.exit(main())
