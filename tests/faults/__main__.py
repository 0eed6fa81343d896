"""python -m tests.faults --requests 100000 --faults 200"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from tests.faults.harness import run_harness
from tests.faults.replica import BUGS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=random.randrange(10**6))
parser.add_argument("--requests", type=int, default=5000)
parser.add_argument("--faults", type=int, default=20)
parser.add_argument("--users", type=int, default=48, help="at once")
parser.add_argument("--bug", choices=BUGS, default="", help="to plant, for the checks to catch")
options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="letopis-faults-"))
print(f"Seed {options.seed}, with the logs in {folder}", flush=True)


def say(line):
    print(time.strftime("%T"), line, flush=True)


report = uvloop.run(run_harness(folder, **vars(options), say=say))
for name, figure in report.figures.items():
    print(f"{name}: {figure}")
print(*report.problems[:40], f"{len(report.problems)} problems.", sep="\n")
if not report.problems:
    shutil.rmtree(folder)
sys.exit(bool(report.problems))
