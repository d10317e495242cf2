"""Prints the worst growth of resident memory per admitted effect, from 200,000 to a million."""

import os
import sys

import psutil

from benchmarks.admission import submit_in_batches
from benchmarks.harness import ALLOW
from effectgate import Gate

STRIDE = 10_000

gate = Gate(sys.argv[1], ALLOW)
submit_in_batches(gate, STRIDE)
memory = psutil.Process().memory_info
start, sizes = memory().rss, []
for effects in range(STRIDE, 1_000_001, STRIDE):
    submit_in_batches(gate, STRIDE)
    if effects >= 200_000:
        sizes.append((memory().rss - start) / effects)
print(max(sizes), flush=True)
os._exit(0)  # closing would only mark a million permits as in doubt
