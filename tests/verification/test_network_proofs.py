"""Proofs about networks from each library, against every input of a grid and against dense samples."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from dense_networks import BUILDERS, as_mlp, random_layers
from helpers import check, requirement, value
from small_models import HEADER, ONE, fitted

import fairlogic
from fairlogic.evaluation.proving.shares import ShareProver

HEAD = "model inputs a, b, c, s favourable 1\nsensitive s\nassume !missing(inputs)\nassume s in 0..1\n"
WHOLE = HEAD + "".join(f"assume {name} in -9..9\n" for name in "abc")
REAL = HEAD + "".join(f"assume {name} in -3.0..3.0\n" for name in "abc")
GRID = pd.DataFrame(product(*[range(-9, 10)] * 3, (0, 1)), columns=list("abcs"))


def balanced(seed, rows):
    """Layers that accept half of these rows."""
    *hidden, (weights, _) = random_layers(4, 12, 6, 1, seed=seed)
    layers = [*hidden, (4 * weights, np.zeros(1, np.float32))]
    return [*hidden, (4 * weights, np.float32([0.001 - np.median(logits(layers, rows))]))]


def logits(layers, rows):
    values = rows[list("abcs")].to_numpy(float)
    for depth, (weights, biases) in enumerate(layers):
        values = (values.clip(min=0) if depth else values) @ weights + biases
    return values[:, 0]


def with_flips(layers, rows):
    own, other = logits(layers, rows), logits(layers, rows.assign(s=1 - rows.s))
    return rows.assign(score=1 / (1 + np.exp(-own)), flips=(own > 0) != (other > 0))


@pytest.mark.parametrize(("seed", "library"), list(enumerate(BUILDERS)))
def test_the_shares_and_the_conditions_hold_of_every_input(seed, library):
    layers = balanced(seed, GRID)
    truth = with_flips(layers, GRID)
    rows = GRID.sample(500, random_state=0)
    result = fairlogic.parse(WHOLE).verify(rows, BUILDERS[library](layers), top=2, effort=0.03).to_dict()
    share = truth.flips.mean()
    assert 0 < share - 0.005 < result["volume"]["unfair"] <= share
    assert 1 - share - 0.005 < result["volume"]["fair"] <= 1 - share
    assert result["coverage"] > 0.4 * result["ceiling"]
    assert not any(value(f"count(({own['formula']}) & flips)", truth) for own in result["conditions"])


def test_no_dense_sample_of_reals_flips_inside_a_condition():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(-3, 3, (200_000, 3)), columns=list("abc"))
    rows["s"] = rng.integers(2, size=len(rows))
    layers = balanced(5, rows)
    truth = with_flips(layers, rows)
    result = fairlogic.parse(REAL).verify(rows[:1000], as_mlp(layers), top=3, effort=0.05).to_dict()
    assert result["coverage"] > 0.4 * result["ceiling"]
    assert not any(value(f"count(({own['formula']}) & flips)", truth) for own in result["conditions"])
    assert abs(result["volume"]["unfair"] - truth.flips.mean()) < 0.01
    rises = with_flips(layers, rows.assign(s=1)).score - with_flips(layers, rows.assign(s=0)).score
    for effect in result["effects"]:
        assert (rises if effect["to"] == "s == 1" else -rises).max() <= effect["at_most"]


def test_a_bound_on_the_share_that_flips_is_proved_or_refuted_and_checked_again(tmp_path, monkeypatch):
    # The grid is too large to be tried in full.
    head = HEAD + "".join(f"assume {name} in -300..300\n" for name in "abc")
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(-300, 301, (100_000, 3)), columns=list("abc")).assign(s=[0, 1] * 50_000)
    (first, biases), *others = balanced(1, rows / [100, 100, 100, 1])
    layers = [(first / np.float32([[100], [100], [100], [1]]), biases), *others]
    share, model = with_flips(layers, rows).flips.mean(), as_mlp(layers)
    lines = "".join(f"require rate(depends_on(s)) <= {share * own:.3f} over inputs\n" for own in (1.2, 0.8))
    found = check(head + lines, rows[:200], model=model)["requirements"]
    assert [(own["verdict"], own["basis"]) for own in found] == [("pass", "proved"), ("fail", "refuted")]
    assert all(own["results"][0]["low"] < share < own["results"][0]["high"] for own in found)

    fairlogic.parse(head + lines).certify(rows[:200], model, out=tmp_path, seconds=4)
    assert fairlogic.recheck(tmp_path, rows[:200], model).verdict == "pass"
    checked = ShareProver.checked
    for steps in ([0], [5]):
        cut_short = {"splits": [], "steps": steps}
        monkeypatch.setattr(
            ShareProver, "checked", lambda self, _, told, tree=cut_short: checked(self, tree, told)
        )
        assert fairlogic.recheck(tmp_path, rows[:200], model).verdict == "fail"


@pytest.mark.parametrize("library", ["torch", "onnx"])
def test_a_flip_that_only_single_precision_makes_is_never_proved_away(library):
    # Exactly, s cancels, and the logit is a - 0.5. With 2**24 on the way, an odd a is rounded to an even one.
    layers = [([[1, 0], [0, 0], [0, 0], [2**24, 2**24]], [0, 0]), ([[1], [-1]], [-0.5])]
    rows = pd.DataFrame({"a": [0, 1, 2, 1], "b": 0, "c": 0, "s": [0, 0, 1, 1]})
    model = BUILDERS[library]([(np.float32(weights), np.float32(biases)) for weights, biases in layers])
    assert value("count(depends_on(s))", rows, WHOLE, model=model) == 2
    for region, verdict in (("a >= 0", "fail"), ("a == 1", "fail")):
        line = f"{WHOLE}require {region} -> !depends_on(s) over inputs"
        assert requirement(line, rows[::2], model=model)["verdict"] == verdict


def test_a_claim_about_blanks_alone_is_proved_behind_an_imputer():
    model, grid, truth = fitted("network", 3)
    largest = np.ptp(truth[truth.b.isna()].score.to_numpy().reshape(-1, 3), axis=1).max()
    lines = (
        f"require missing(b) -> !depends_on(s, by {largest + own:.3f}) over inputs\n" for own in (0.01, -0.01)
    )
    found = check(ONE + HEADER + "".join(lines), grid, model=model)["requirements"]
    assert [own["basis"] for own in found] == ["proved", "refuted"]


def test_a_network_with_no_favourable_class_is_told_why_it_gets_no_margin():
    model, grid, _ = fitted("network", 3)
    result = fairlogic.parse(HEADER).verify(grid, model, effort=0.01).to_dict()
    assert (result["verdict"], result["conditions"]) == ("fail", [])
    assert "`favourable`" in result["reason"] and result["volume"]["fair"] > 0.5
