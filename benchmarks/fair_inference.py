"""Fair inference on Adult's 48,842 rows: ADMM beside cvxpy, on the same ground problem."""

from functools import partial

import pandas as pd
from timing import ADULT, timed

import fairlogic

RULES = ADULT.with_name("policy.fl").read_text().partition("# The policy")[0]
LINES = {
    "scores": "require abs(risk_difference(g)) <= 0.02 for g in sex, race",
    "decisions": "require impact_ratio(g) >= 0.8 for g in sex, race",
}

if __name__ == "__main__":
    frame = pd.read_csv(ADULT)
    for hinges, rules in {"squared": RULES, "linear": RULES.replace(" ^2", "")}.items():
        for scorer, line in LINES.items():
            policy = fairlogic.parse(rules + line)
            policy.infer(frame)
            ours, result = timed(partial(policy.infer, frame), repeats=3)
            theirs, reference = timed(partial(policy.infer, frame, solver="cvxpy"))
            print(
                f"{hinges} hinges, parity of {scorer}: ADMM {ours:.2f} s ({result.iterations} iterations, "
                f"{result.verdict}), cvxpy {theirs:.2f} s ({reference.verdict}), "
                f"{theirs / ours:.0f} times as fast; "
                f"objectives {result.objective:.4f} and {reference.objective:.4f}"
            )
