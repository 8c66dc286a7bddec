"""`check` and `infer` over many groups, as whole processes: beside two groups, and beside another release."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import run_process

HEADER = 'data "people.csv"\nsensitive sex, race\nsensitive age bins [30, 45, 60]\n'
RULES = "1: x -> score ^2\n1: !x -> !score ^2\n"
FOUR_FIFTHS = "require impact_ratio(g) >= 0.8 for g in "
PARITY = "require abs(parity_gap(g)) <= 0.02 for g in "
# For each job: the command, the rows, and the policy.
JOBS = {
    "check-2": ("check", 200_000, f"let decision = x >= 0.5\n{FOUR_FIFTHS}sex"),
    "check-5000": ("check", 200_000, f"let decision = x >= 0.5\n{FOUR_FIFTHS}zip"),
    "ratio-2": ("infer", 200_000, f"{RULES}{FOUR_FIFTHS}sex"),
    "ratio-100": ("infer", 200_000, f"{RULES}{FOUR_FIFTHS}sex * state"),
    "ratio-500": ("infer", 200_000, f"{RULES}{FOUR_FIFTHS}sex * state * race"),
    "parity-2": ("infer", 200_000, f"{RULES}{PARITY}sex"),
    "parity-100": ("infer", 200_000, f"{RULES}{PARITY}sex * state"),
    "parity-500": ("infer", 200_000, f"{RULES}{PARITY}sex * state * race"),
    "subgroups": ("infer", 20_000, f"{RULES}{PARITY}subgroups(5%)"),
}


def people(size: int) -> pd.DataFrame:
    """Men, one race, the old and some states have a higher `x`."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], size),
            "race": rng.choice(list("abcde"), size),
            "age": rng.integers(18, 80, size),
            "state": rng.integers(50, size=size),
            "zip": rng.integers(5000, size=size),
        }
    )
    lean = 0.15 * (rows.sex == "M") + 0.07 * (rows.race == "a") + rows.age / 1000 + rows.state / 1000
    return rows.assign(x=(0.65 * rng.random(size) + lean).round(6), state="s" + rows.state.astype(str))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has another release")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for job in given.jobs:
            command, size, text = JOBS[job]
            people(size).to_csv(Path(folder) / "people.csv", index=False)
            (policy := Path(folder) / "policy.fl").write_text(HEADER + text)
            runs = [
                run_process([given.python, "-m", "fairlogic", command, policy]) for _ in range(given.runs)
            ]
            seconds = statistics.median(run.seconds for run in runs)
            print(
                f"{job}: {seconds:.2f} s, {runs[0].megabytes:.0f} MB; {runs[0].output.splitlines()[-1]}",
                flush=True,
            )


if __name__ == "__main__":
    main()
