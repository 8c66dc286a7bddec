"""`check` beside fairlearn's MetricFrame and a bare polars group-by; then as a whole process on Adult."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import polars as pl
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from timing import ADULT, run_process, timed

import fairlogic

METRICS = {
    "selection_rate": selection_rate,
    "true_positive_rate": true_positive_rate,
    "false_positive_rate": false_positive_rate,
}
POLICY = f"report {', '.join(f'{name}(g)' for name in METRICS)} for g in race * sex"
RECORDED = f"""data "{ADULT.as_posix()}"
let decision = income == ">50K"
require impact_ratio(g) >= 0.8 for g in race, sex, race * sex if share(g) >= 2%
"""


def compare_on_frame(rows: int) -> None:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "race": rng.choice([f"race {number}" for number in range(7)], rows),
            "sex": rng.choice(["female", "male"], rows),
            "label": rng.integers(0, 2, rows),
            "decision": rng.integers(0, 2, rows),
        }
    )
    ours, result = timed(lambda: fairlogic.parse(POLICY).check(frame).to_dict(), repeats=5)
    bare, _ = timed(lambda: pl.from_pandas(frame).lazy().group_by(pl.all()).len().collect(), repeats=5)
    outcomes = {"y_true": frame.label, "y_pred": frame.decision}
    groups = frame[["race", "sex"]]
    theirs, table = timed(
        lambda: MetricFrame(metrics=METRICS, **outcomes, sensitive_features=groups).by_group
    )
    np.testing.assert_allclose(
        [r["value"] for r in result["reports"][0]["results"]], table.to_numpy().ravel()
    )
    print(f"{rows:,} rows, 14 groups, 3 metrics (equal results)")
    print(f"  MetricFrame      {theirs:8.2f} s")
    print(f"  fairlogic        {ours:8.2f} s  {theirs / ours:.0f} times as fast")
    print(f"  polars group-by  {bare:8.2f} s  {theirs / bare:.0f} times as fast")


def time_whole_process() -> None:
    with tempfile.TemporaryDirectory() as folder:
        recorded = Path(folder, "recorded.fl")
        recorded.write_text(RECORDED)
        for name, policy in {
            "recorded decisions": recorded,
            "rule model": ADULT.with_name("policy.fl"),
        }.items():
            runs = [run_process([sys.executable, "-m", "fairlogic", "check", policy]) for _ in range(5)]
            assert all(run.status == 1 for run in runs)
            print(f"fairlogic check on Adult, {name}: {median(run.seconds for run in runs):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    time_whole_process()
    compare_on_frame(rows)
