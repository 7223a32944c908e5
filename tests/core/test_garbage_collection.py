import subprocess
import sys

from qscope import ROOT

PROGRAM = """
import gc, weakref
from qscope.core.garbage_collection import enable_import_freezing

enable_import_freezing()
import numpy
gc.collect()
assert len(gc.get_objects()) < 1000 < gc.get_freeze_count()

class Node:
    pass

node = Node()
node.cycle, reference = node, weakref.ref(node)
gc.collect()
del node
gc.collect()
assert reference() is None
"""


def test_imports_are_frozen_and_later_garbage_is_collected():
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=ROOT, check=True)
