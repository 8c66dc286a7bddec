"""Clocks shared by the benchmarks."""

import os
import subprocess
import tempfile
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


def run_process(command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> Process:
    """Wall time and peak resident memory of a whole process."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdout=output, stderr=subprocess.DEVNULL, env={**os.environ, **(environment or {})}
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        return Process(seconds, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status), output.read())
