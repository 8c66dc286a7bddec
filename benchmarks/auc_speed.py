"""AUC by group beside fairlearn's MetricFrame."""

import argparse

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame
from sklearn.metrics import roc_auc_score
from timing import timed

import fairlogic


def compare(rows: int) -> None:
    """Time both on the same frame, in which no two scores are equal."""
    rng = np.random.default_rng(0)
    scores = rng.random(rows)
    frame = pd.DataFrame(
        {
            "race": rng.choice([f"race {number}" for number in range(7)], rows),
            "sex": rng.choice(["female", "male"], rows),
            "label": (rng.random(rows) < scores).astype(int),
            "score": scores,
        }
    )
    policy = fairlogic.parse("report auc(g) for g in race * sex")
    ours, result = timed(lambda: policy.report(frame), repeats=3)
    outcomes = {"y_true": frame.label, "y_pred": frame.score, "sensitive_features": frame[["race", "sex"]]}
    theirs, table = timed(lambda: MetricFrame(metrics=roc_auc_score, **outcomes).by_group)
    np.testing.assert_allclose(result.to_frame()["value"], table.to_numpy())
    print(f"{rows:,} rows, 14 groups (equal results)")
    print(f"  MetricFrame {theirs:8.2f} s")
    print(f"  fairlogic   {ours:8.2f} s  {theirs / ours:.0f} times as fast, with intervals")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    compare(parser.parse_args().rows)
