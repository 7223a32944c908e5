"""Benchmarks. Run each from the checkout, as `python -m benchmarks.NAME`."""

from qscope.core.garbage_collection import enable_import_freezing

enable_import_freezing()  # matches the application's start-up, and also applies to the peer libraries
