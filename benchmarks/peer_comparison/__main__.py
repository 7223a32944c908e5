"""`python -m benchmarks.peer_comparison JOB VARIANT_INDEX SEED LAUNCH_TIME` prints the result as JSON."""

import importlib
import json
import sys
from dataclasses import asdict

from .harness import Harness
from .jobs import JOBS

job = JOBS[sys.argv[1]]
variant = job.variants[int(sys.argv[2])]
harness = Harness(job, variant, int(sys.argv[3]), float(sys.argv[4]))
module_name, function_name = variant.trainer.split(".")
getattr(importlib.import_module(f"{__package__}.{module_name}"), function_name)(harness)
print(json.dumps(asdict(harness.result)))
