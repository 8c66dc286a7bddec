"""How often a model that `learn` passes meets its policy on fresh rows of the same population."""

import argparse
import itertools
import sys

import numpy as np
import pandas as pd

import fairlogic

FRESH_ROWS = 100_000
SIZES = (600, 2000, 8000)
LINES = {
    "parity": "require abs(parity_gap(g)) <= 0.1 for g in group",
    "impact ratio": "require impact_ratio(g) >= 0.8 for g in group",
    "equalised odds": "require equalized_odds_gap(g) <= 0.15 for g in group",
    "precision": "require abs(predictive_parity_gap(g)) <= 0.12 for g in group",
    "mean score": "require abs(risk_difference(g)) <= 0.05 for g in group",
    "two lines": "require impact_ratio(g) >= 0.8 for g in group\nrequire rate(decision) <= 0.35",
}
DECISIONS = {
    "0.5": "",
    "cut-off": "let decision = score > 0.6",
    "share": "let decision = score >= quantile(score, 0.7)",
    "knock-out": "let decision = score >= 0.5 & late < 3",
    "segments": 'let decision = score >= case(product == "card", 0.4, 0.6)',
}


def applicants(size: int, groups: int, population: int, seed: int) -> pd.DataFrame:
    """The groups differ in six of ten numbers, on which the label depends with an interaction."""
    fixed = np.random.default_rng(population)
    shifts = fixed.normal(0, 0.3, (3, 10)) * (np.arange(10) < 6) + 0.15 * np.array([[1], [-1], [0]])
    slopes = fixed.uniform(0, 0.9, 10) * (fixed.random(10) < 0.8)
    rng = np.random.default_rng([population, seed])
    group = rng.choice(groups, size, p=[0.6, 0.4] if groups == 2 else [0.5, 0.3, 0.2])
    x = rng.normal(size=(size, 10)) + shifts[group]
    late = rng.poisson(0.8 + 0.2 * (group == 1))
    product = rng.choice(["card", "auto", "home"], size)
    logit = x @ slopes + 0.7 * (x[:, 0] > 0) * (x[:, 7] > 0) - 0.4 * late + 0.4 * (product == "home")
    rows = pd.DataFrame(x.round(2)).add_prefix("x").assign(late=late, product=product)
    return rows.assign(group=np.array(list("abc"))[group], label=rng.logistic(size=size) < logit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=180)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--evaluations", type=int)
    given = parser.parse_args()
    cases = list(itertools.product(SIZES, (2, 3), LINES, DECISIONS))
    order = np.random.default_rng(0).permutation(len(cases))
    runs = []
    for seed in range(given.first_seed, given.first_seed + given.runs):
        size, groups, line, decision = cases[order[seed % len(cases)]]
        policy = fairlogic.parse(f"sensitive group\n{DECISIONS[decision]}\n{LINES[line]}")
        result = policy.learn(applicants(size, groups, seed, 0), seed=seed, evaluations=given.evaluations)
        fresh = fairlogic.parse(str(result)).check(applicants(FRESH_ROWS, groups, seed, 1))
        passed = result.verdict == "pass"
        runs.append(
            {
                **{"rows": size, "groups": groups, "line": line, "decision": decision},
                **{"runs": 1, "passes": passed, "passes that hold": passed and fresh.verdict == "pass"},
                "failures": result.verdict == "fail",
                "constant": "rules are constant" in str(result),
            }
        )
        worst = (own.to_dict()["requirements"][0]["results"][0]["value"] for own in (result, fresh))
        outcome = [result.verdict, fresh.verdict, *(f"{value or 0:.3f}" for value in worst)]
        print(seed, size, groups, line, decision, *outcome, sep=", ", file=sys.stderr)
    table = pd.DataFrame(runs)
    counts = ["runs", "passes", "passes that hold", "failures", "constant"]
    for key in ("rows", "groups", "line", "decision"):
        print(table.groupby(key)[counts].sum())
    print(table[counts].sum())


if __name__ == "__main__":
    main()
