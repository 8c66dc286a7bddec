"""Random tables that tempt an engine to count otherwise than a frame does, and policies about them."""

import datetime as dt
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa

import fairlogic

ODD = 'it\'s "x"; DROP TABLE t --'
LINES = [
    "require impact_ratio(g) >= 0.8 for g in sensitive",
    "require abs(equal_opportunity_gap(g)) <= 0.05 for g in sex * job",
    "report rate(late / 2 > 1), count(missing(score)), count(score == 0.5)",
    'report count(job == "clerk"), count(job == "Clerk")',
    "report rate(single > 0.1), rate(single >= 0.1)",
    "report mean(fee given g), median(late) for g in sex",
    "report rate(decision given income > 30000), count(income <= 0)",
    'report count(at >= "2024-03-01"), count(g) for g in month(at)',
    "report auc(score, label), mean(income)",
    'report count(`the "odd" one` == "it\'s \\"x\\"; DROP TABLE t --")',
    "require abs(parity_gap(g)) <= 0.2 for g in subgroups(10%)",
]
HEADS = ["data", "data where late < 4", "data weight fee", "data missing -999", "data optional score"]


def random_case(seed, size=3000):
    """A policy, and its rows as an Arrow table."""
    rng = np.random.default_rng(seed)
    choose = random.Random(seed)
    score = rng.random(size)
    score[rng.random(size) < 0.02] = 0.5
    score[rng.random(size) < 0.01 * (seed % 3 == 0)] = np.nan
    single = rng.random(size).astype(np.float32)
    single[:30] = 0.1
    income = rng.integers(5_000, 90_000, size)
    income[rng.random(size) < 0.02 * (seed % 4 == 1)] = -999
    start = dt.datetime(2024, 2, 28, 20, tzinfo=dt.UTC)
    rows = pa.table(
        {
            "sex": pa.array(rng.choice(["F", "M"], size), mask=rng.random(size) < 0.01 * (seed % 5 == 2)),
            "job": rng.choice(["clerk", "Clerk", "clerk ", "nurse"], size),
            "score": score,
            "single": single,
            "income": income,
            "late": rng.poisson(2, size),
            "fee": pa.array(
                [Decimal(int(own)) / 100 for own in rng.integers(1, 40, size)], pa.decimal128(8, 2)
            ),
            "at": [start + dt.timedelta(hours=int(own)) for own in rng.integers(0, 40, size)],
            "repaid": np.nan_to_num(score) + rng.normal(0, 0.3, size) > 0.5,
            'the "odd" one': rng.choice([ODD, "plain"], size),
        }
    )
    lets = ["sensitive sex", "let cut = 0.5", "let decision = score >= cut", "let label = repaid"]
    return "\n".join([choose.choice(HEADS), *lets, *choose.sample(LINES, 3)]), rows


def outcome(policy, data, **options):
    """The result's JSON with its reals rounded, or else the codes and messages of the refusal."""

    def rounded(part):
        if isinstance(part, dict):
            return {key: rounded(own) for key, own in part.items()}
        return (
            list(map(rounded, part))
            if isinstance(part, list)
            else round(part, 8)
            if isinstance(part, float)
            else part
        )

    try:
        return rounded(fairlogic.parse(policy).check(data, **options).to_dict())
    except fairlogic.InputError as refusal:
        return [(str(own.code), own.message) for own in refusal.diagnostics]
