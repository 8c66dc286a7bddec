"""Margins and effects against the model's own scores for every input, and again from a certificate."""

import json
from itertools import permutations

import numpy as np
import pytest
from helpers import check, value, values
from sklearn.ensemble import GradientBoostingClassifier
from small_models import HEADER, ONE, fitted

import fairlogic

NAMES = ["forest", "xgboost", "lightgbm", "isotonic", "logistic", "network"]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", NAMES)
def test_margins_cover_no_flip_and_effects_are_the_true_ones(name):
    model, grid, truth = fitted(name, 3)
    verified = fairlogic.parse(ONE + HEADER).verify(grid, model, top=4, effort=0.05)
    result = verified.to_dict()
    assert "margin" in [own["kind"] for own in result["conditions"]]
    assert result["coverage"] > 0.5 * result["ceiling"]
    for own in result["conditions"]:
        measures = [f"count(({own['formula']}) & flips)", f"mean(default({own['formula']}, false))"]
        assert values(measures, truth) == [0, pytest.approx(own["coverage"])]
    again = check(ONE + HEADER + verified.text, grid, model=model)["requirements"]
    assert [line["basis"] for line in again] == ["proved"] * len(result["conditions"])

    scores = dict(zip("xyz", truth.score.to_numpy().reshape(-1, 3).T, strict=True))
    effects = {(own["from"], own["to"]): own for own in result["effects"]}
    for source, target in permutations("xyz", 2):
        effect = effects[f's == "{source}"', f's == "{target}"']
        largest = max((scores[target] - scores[source]).max(), 0)
        assert effect["found"] <= largest + 1e-7 and largest <= effect["at_most"]
        assert name in ("isotonic", "network") or effect["at_most"] <= 1.1 * largest + 0.01


def test_margins_follow_cuts_that_vary_by_segment():
    model, grid, truth = fitted("xgboost", 3)
    strategy = 'let decision = a < 8 & score >= case(c == "q", 0.41, 0.63)\n'
    decisions = ((truth.a < 8) & (truth.score >= np.where(truth.c == "q", 0.41, 0.63))).to_numpy()
    truth = truth.assign(flips=np.repeat(decisions.reshape(-1, 3).std(axis=1) > 0, 3))
    result = fairlogic.parse(ONE + HEADER + strategy).verify(grid, model, top=6, effort=0.05).to_dict()
    assert result["ceiling"] == pytest.approx(1 - truth.flips.mean())
    assert result["coverage"] > 0.85 * result["ceiling"]
    assert not any(value(f"count(({own['formula']}) & flips)", truth) for own in result["conditions"])


def narrowed_band(proved):
    margin = next(own for own in proved["conditions"] if own["kind"] == "margin")
    margin["formula"] = margin["formula"].replace("<= score <=", "<= 1.2 * score <=", 1)
    return f"conditions[{proved['conditions'].index(margin)}]"


def smaller_effect(proved):
    effect = proved["effects"][0]
    effect["at_most"] = effect["found"] = round(0.9 * effect["found"], 3)
    return "effects[0]"


def other_direction(proved):
    # One for which the time ran out has the bound 1, which is true of any direction.
    place, effect = min(list(enumerate(proved["effects"]))[1:], key=lambda own: own[1]["at_most"])
    effect["from"], effect["to"] = proved["effects"][0]["from"], proved["effects"][0]["to"]
    return f"effects[{place}]"


def larger_share(proved):
    proved["volume"]["fair"] += 0.01
    return "volume.fair"


@pytest.mark.parametrize("name", ["xgboost", "network"])
def test_a_certificate_shows_them_and_is_false_once_they_are_changed(name, tmp_path):
    model, grid, _ = fitted(name, 3)
    rows = grid.dropna()
    policy = fairlogic.parse(f"{ONE}{HEADER}assume !missing(b)\nrequire !depends_on(s, by 0.99) over inputs")
    policy.certify(rows, model, out=tmp_path, seconds=4)
    page = (tmp_path / "certificate.md").read_text()
    assert "is a margin" in page and "from s is y to s is x" in page
    assert ("keep their decision" in page) == (name == "network")
    assert fairlogic.recheck(tmp_path, rows, model).verdict == "pass"

    file = tmp_path / "certificate.json"
    document = json.loads(file.read_text())
    changes = (narrowed_band, smaller_effect, other_direction, *[larger_share] * (name == "network"))
    named = {change(document["verification"]) for change in changes}
    assert len(named) == len(changes)
    file.write_text(json.dumps(document))
    differences = fairlogic.recheck(tmp_path, rows, model).to_dict()["differences"]
    rejected = [own for own in differences if "the proof is rejected" in own or "volume.fair" in own]
    assert {part for part in named if any(part in own for own in rejected)} == named


@pytest.mark.parametrize("scale", ["300 + 550 * score", "1 - score", "round(100 * score, 0)"])
def test_margins_and_effects_are_in_the_policys_own_points(scale):
    model, grid, truth = fitted("logistic", 3)
    points = eval(scale, {"score": truth.score, "round": np.round})
    header = f"{ONE}{HEADER}let score = {scale}\n"
    verified = fairlogic.parse(header).verify(grid, model, top=4, effort=0.05)
    result = verified.to_dict()
    assert result["coverage"] > 0.95 * result["ceiling"]
    for own in result["conditions"]:
        assert value(f"count(({own['formula']}) & flips)", truth.assign(score=points)) == 0
    assert len(result["effects"]) == (0 if "round" in scale else 6)
    for effect in result["effects"]:
        before, after = (points[truth.s == effect[end][-2]].to_numpy() for end in ("from", "to"))
        assert effect["found"] - 1e-6 <= max((after - before).max(), 0) <= effect["at_most"]


def test_a_column_that_is_called_score_is_not_taken_for_the_models():
    _, grid, truth = fitted("forest", 3)
    rows = grid.dropna().rename(columns={"a": "score"}).assign(s=lambda own: own.s == "x").drop(columns="c")
    model = GradientBoostingClassifier(n_estimators=8, random_state=0).fit(rows, truth.given[rows.index])
    header = f"{ONE}sensitive s\n"
    verified = fairlogic.parse(header).verify(rows, model, top=4, effort=0.05)
    assert "`score` " in verified.text and verified.coverage > 0.9 * verified.ceiling
    assert {own["basis"] for own in check(header + verified.text, rows, model=model)["requirements"]} == {
        "proved"
    }


def test_the_certificate_of_a_typed_equation_has_its_proofs(tmp_path):
    rows = fitted("forest", 3)[1].dropna()
    equation = 'let score = 2 * a - b + 3 * (s == "x")\nlet decision = score >= 4\n'
    policy = fairlogic.parse(f"{HEADER}{equation}require !depends_on(s, by 3) over inputs")
    assert policy.certify(rows, out=tmp_path, seconds=3).verdict == "pass"
    page = (tmp_path / "certificate.md").read_text()
    assert "is a margin" in page and "on record" not in page
    assert fairlogic.recheck(tmp_path, rows).verdict == "pass"


def test_cuts_that_vary_by_the_attribute_leave_only_the_scores_between_them():
    model, grid, truth = fitted("logistic", 3)
    rows = grid.assign(race=np.arange(len(grid)) % 2 == 0)
    policy = fairlogic.parse(f"{ONE}sensitive race\nlet decision = score >= case(race, 0.7, 0.5)")
    result = policy.verify(rows, model, top=2, effort=0.05)
    assert result.coverage == pytest.approx(1 - truth.score.between(0.5, 0.7).mean(), abs=0.01)
    assert not result.effects
