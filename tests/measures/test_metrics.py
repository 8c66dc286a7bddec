"""The metric library against fairlearn and against pandas."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fairlearn import metrics as fl
from helpers import check, people, value
from sklearn.metrics import precision_score

ALL_MEASURES = """
let label = hired
let decision = skill > 0.5
let score = skill
report count(g), impact_ratio(g), equalized_odds_sum(g), risk_ratio(g), median(age given g)
    for g in sex * race
"""


def by_group(measure, data, before=""):
    return [
        r["value"] for r in check(f"{before}\nreport {measure} for g in group", data)["reports"][0]["results"]
    ]


@pytest.mark.sampled(3)
@pytest.mark.parametrize("seed", range(12))
def test_metrics_agree_with_fairlearn(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(150, 400))
    data = pd.DataFrame(
        {"group": rng.choice(list("abcd")[: 2 + seed % 3], size), "w": rng.random(size) + 0.1}
    )
    data["label"], data["decision"] = rng.integers(0, 2, (2, size))
    before, weights = ('data "" weight w', data.w) if seed % 2 else ("", None)
    rates = {
        "selection_rate": fl.selection_rate,
        "true_positive_rate": fl.true_positive_rate,
        "false_positive_rate": fl.false_positive_rate,
        "precision": precision_score,
    }
    outcomes = {"y_true": data.label, "y_pred": data.decision}

    def frame(groups):
        parameters = {name: {"sample_weight": weights} for name in rates}
        return fl.MetricFrame(metrics=rates, **outcomes, sensitive_features=groups, sample_params=parameters)

    theirs = frame(data.group).by_group
    for name in rates:
        assert by_group(f"{name}(g)", data, before) == pytest.approx(theirs[name].tolist(), abs=1e-12)
    lowest = fl.demographic_parity_ratio(**outcomes, sensitive_features=data.group, sample_weight=weights)
    assert min(by_group("impact_ratio(g)", data, before)) == pytest.approx(lowest)

    sides = {**outcomes, "sensitive_features": data.group == "a", "sample_weight": weights}
    gaps = frame(data.group == "a").by_group.diff().iloc[1]
    expected = {
        "parity_gap": gaps.selection_rate,
        "equal_opportunity_gap": gaps.true_positive_rate,
        "predictive_parity_gap": gaps.precision,
        "average_odds_gap": (gaps.true_positive_rate + gaps.false_positive_rate) / 2,
        "equalized_odds_gap": fl.equalized_odds_difference(**sides),
        "equalized_odds_sum": 2 * fl.equalized_odds_difference(**sides, agg="mean"),
    }
    for name, figure in expected.items():
        assert value(f'{name}(group == "a")', data, before) == pytest.approx(figure, abs=1e-12)


def test_score_metrics_agree_with_their_formulas():
    rng = np.random.default_rng(0)
    data = people(300).assign(score=rng.random(300), label=rng.random(300), item=rng.integers(0, 60, 300))
    inside = data.sex == "F"
    ours, rest = data.score[inside].mean(), data.score[~inside].mean()
    overshoot = (
        (data.score - data.label).groupby([data["item"], inside]).mean().clip(lower=0).unstack().dropna()
    )
    expected = {
        "risk_difference(g)": rest - ours,
        "risk_ratio(g)": (1 - ours) / (1 - rest),
        "relative_chance(g)": ours / rest,
        "non_parity(g)": abs(ours - rest),
        "overestimation(g, item)": (overshoot[True] - overshoot[False]).abs().mean(),
    }
    for measure, figure in expected.items():
        assert value(measure, data, 'let g = sex == "F"') == pytest.approx(figure, abs=1e-12)


def test_the_order_of_rows_changes_nothing():
    data = people()
    assert check(ALL_MEASURES, data) == check(ALL_MEASURES, data.sample(frac=1, random_state=0))


def test_weight_k_equals_k_copies():
    data = people()
    copied = check(ALL_MEASURES, data.loc[data.index.repeat(data.w)])["reports"][0]["results"]
    weighted = check(f'data "" weight w{ALL_MEASURES}', data)["reports"][0]["results"]
    counted = check(f'data "" copies w{ALL_MEASURES}', data)["reports"][0]["results"]
    no_rows = {"rows": 0, "group_rows": 0}
    assert [r["exact"] for r in weighted] == [r["exact"] for r in copied]
    assert [r | no_rows for r in counted] == [r | no_rows for r in copied]


def test_every_kind_of_frame_and_file_agrees(tmp_path):
    data = people()
    data.loc[::7, "race"], data.loc[::11, "skill"] = None, np.nan
    data.to_csv(tmp_path / "d.csv.gz", index=False)
    data.to_parquet(tmp_path / "d.parquet")
    kinds = [
        tmp_path / "d.csv.gz",
        str(tmp_path / "d.parquet"),
        data.astype({"race": "category", "sex": object, "skill": "float32", "hired": bool, "age": "Int16"}),
        pl.from_pandas(data, nan_to_null=False),
        pl.from_pandas(data).lazy(),
        pa.Table.from_pandas(data),
        duckdb.from_df(data),
    ]
    expected = check(ALL_MEASURES, data)["reports"][0]
    assert expected["missing"] == (data.race.isna() | data.skill.isna()).sum()
    for kind in kinds:
        found = check(ALL_MEASURES, kind)["reports"][0]
        assert (found["results"], found["missing"]) == (expected["results"], expected["missing"])
