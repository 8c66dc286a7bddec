"""Clocks shared by the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

T = TypeVar("T")
ADULT = Path(__file__).resolve().parent.parent / "examples" / "demo" / "adult.csv.gz"


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The median of the seconds taken, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return median(seconds), result


@dataclass(frozen=True)
class Process:
    seconds: float
    megabytes: float
    status: int
    output: str


# A child's peak memory counts from its parent's, so a small process in between does the measuring.
_MEASURER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status), file=sys.stderr)
"""


def run_process(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Process:
    """Wall time and peak resident memory of a whole process."""
    measured, variables = [sys.executable, "-c", _MEASURER, *command], {**os.environ, **(environment or {})}
    run = subprocess.run(measured, capture_output=True, text=True, env=variables, check=True)
    seconds, megabytes, status = run.stderr.split()[:3]
    return Process(float(seconds), float(megabytes), int(status), run.stdout)
