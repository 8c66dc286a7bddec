"""Random models and claims over so few inputs that every one can be tried."""

from fractions import Fraction
from itertools import product

import numpy as np
import polars as pl

from fairlogic.forms.base import Axis, Obligation
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.features import Feature, FeatureValues
from fairlogic.forms.linear import LinearForm, Term, WeightedFeature
from fairlogic.language import syntax as sx

AXES = (
    Axis("a", low=0, high=5, is_whole=True),
    Axis("b", low=0, high=3, is_whole=True, may_be_missing=True),
    Axis("c", values=pl.Series(["p", "q", "r"])),
    Axis("s", values=pl.Series(["x", "y"])),
)
INPUTS = [
    dict(zip("abcs", values, strict=True)) for values in product(range(6), [0, 1, 2, 3, None], "pqr", "xy")
]


def random_ensemble(seed, trees=4):
    """Full trees of depth 3. Their leaves are whole numbers, so every sum is exact."""
    rng = np.random.default_rng(seed)
    nodes = np.arange(15 * trees)
    place = nodes % 15
    is_leaf = place >= 7
    axis = np.where(is_leaf, -1, rng.integers(len(AXES), size=len(nodes)))
    members = {node: rng.permutation(len(AXES[axis[node]].values)) == 0 for node in nodes[axis >= 2].tolist()}
    return Ensemble(
        axes=AXES,
        roots=nodes[place == 0],
        axis=axis,
        left=np.where(is_leaf, -1, nodes + place + 1),
        right=np.where(is_leaf, -1, nodes + place + 2),
        cut=rng.integers(4, size=len(nodes)) + 0.5,
        missing_left=rng.random(len(nodes)) < 0.5,
        zero_is_missing=np.zeros(len(nodes), bool),
        zero_left=np.zeros(len(nodes), bool),
        members=members,
        value=np.where(is_leaf, rng.integers(-5, 6, size=len(nodes)), 0.0),
        slack=np.zeros(len(nodes)),
        likeness=nodes,
        error=0.0,
    )


def tree_sum(ensemble, row):
    total = 0.0
    for node in ensemble.roots:
        while ensemble.axis[node] >= 0:
            axis = AXES[ensemble.axis[node]]
            value = row[axis.name]
            if axis.values is not None:
                goes_left = ensemble.members[node][axis.values.to_list().index(value)]
            elif value is None:
                goes_left = ensemble.missing_left[node]
            else:
                goes_left = value <= ensemble.cut[node]
            node = ensemble.left[node] if goes_left else ensemble.right[node]
        total += ensemble.value[node]
    return total


def random_linear(seed):
    """Whole weights and an offset that ends in a half, so that no sum is near a tie."""
    rng = np.random.default_rng(seed)

    def term(axis):
        is_listed = axis.values is not None
        levels = rng.integers(3, size=len(axis.values) if is_listed else 0).astype(float)
        curve = None if is_listed else Feature(axis.name)
        weight, if_missing = float(rng.integers(-3, 4)), float(rng.integers(4))
        return Term(
            axis, [WeightedFeature(weight, 1e-15, FeatureValues(levels, np.zeros(0), curve, if_missing))]
        )

    return LinearForm(tuple(map(term, AXES)), offset=rng.integers(-6, 6) + 0.5, slack=1e-15)


def linear_sum(form, row):
    total = form.offset
    for term in form.terms:
        (weighted,), value = term.products, row[term.axis.name]
        if term.axis.values is not None:
            value = weighted.levels[term.axis.values.to_list().index(value)]
        total += weighted.weight * (weighted.if_missing if value is None else value)
    return total


def accepts(form, row):
    return (tree_sum if isinstance(form, Ensemble) else linear_sum)(form, row) > 0


def random_claim(rng):
    """An obligation, and its premise as a plain function of a row."""
    low, high = sorted(rng.integers(6, size=2).tolist())
    most, category = Fraction(int(rng.integers(8)), 2), str(rng.choice(list("pqr")))
    a_is_within = sx.Compare(
        (sx.Number(Fraction(low)), sx.Column("a"), sx.Number(Fraction(high))), ("<=", "<=")
    )
    b_is_small = sx.Compare((sx.Column("b"), sx.Number(most)), ("<",))
    c_is_it = sx.Compare((sx.Column("c"), sx.Text(category)), ("==",))
    join, plain_join = [(sx.And, all), (sx.Or, any)][rng.integers(2)]
    premise = sx.And((a_is_within, join((b_is_small, c_is_it))))

    def holds(row):
        tests = [row["b"] is not None and row["b"] < most, row["c"] == category]
        return low <= row["a"] <= high and plain_join(tests)

    forbidden = [None, None, 0, 1][rng.integers(4)]
    return Obligation(premise, ("s",) if forbidden is None else (), forbidden), holds


def breaks(form, obligation, row):
    if obligation.forbidden is None:
        return accepts(form, row | {"s": "x"}) != accepts(form, row | {"s": "y"})
    return accepts(form, row) == obligation.forbidden


def is_true(form, obligation, holds):
    return not any(breaks(form, obligation, row) for row in INPUTS if holds(row))
