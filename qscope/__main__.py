"""The entry point of `python -m qscope`."""

import sys

from qscope.cli import main

sys.exit(main())
