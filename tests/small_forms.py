"""Random models and claims over so few inputs that every one can be tried."""

from itertools import product

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Axis, Obligation, Window
from fairlogic.forms.ensembles import Ensemble
from fairlogic.forms.features import Feature, FeatureValues
from fairlogic.forms.linear import LinearForm, Term, WeightedFeature
from fairlogic.forms.networks import Layer, Network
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
ROWS = pl.DataFrame(INPUTS)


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
            value = weighted.feature.levels[term.axis.values.to_list().index(value)]
        total += weighted.weight * (weighted.feature.if_missing if value is None else value)
    return total


def random_network(seed):
    """Two hidden layers with whole weights. The last bias ends in a half, so that no sum is near a tie."""
    rng = np.random.default_rng(seed)
    numbers = [FeatureValues(np.zeros(0), np.zeros(0), Feature(name), 2.0) for name in "ab"]
    one_hot = [FeatureValues(levels, np.zeros(0), None, 0.0) for levels in (*np.eye(3), np.arange(2.0))]
    layers = [
        Layer.of(rng.integers(-2, 3, shape), rng.integers(-3, 4, shape[1]) + (shape[1] == 1) / 2, 2.0**-24)
        for shape in ((6, 4), (4, 3), (3, 1))
    ]
    return Network(AXES, (*numbers, *one_hot), (0, 1, 2, 2, 2, 3), tuple(layers))


def network_sum(form, row):
    values = [row["a"], 2 if row["b"] is None else row["b"], *(row["c"] == c for c in "pqr"), row["s"] == "y"]
    for depth, layer in enumerate(form.layers):
        values = (np.maximum(values, 0) if depth else values) @ layer.weights + layer.biases
    return values[0]


MAKERS = (random_ensemble, random_linear, random_network)


def sums_of(form):
    total = {Ensemble: tree_sum, LinearForm: linear_sum, Network: network_sum}[type(form)]
    return np.array([total(form, row) for row in INPUTS])


def random_premise(rng):
    low, high = sorted(rng.integers(6, size=2).tolist())
    a_is_within = sx.Compare((sx.number(low), sx.Column("a"), sx.number(high)), ("<=", "<="))
    b_is_small = sx.compare(sx.Column("b"), "<", sx.number(int(rng.integers(8)) / 2))
    c_is_it = sx.compare(sx.Column("c"), "==", sx.Text(str(rng.choice(list("pqr")))))
    return sx.And((a_is_within, [sx.And, sx.Or][rng.integers(2)]((b_is_small, c_is_it))))


def random_claim(rng):
    """A flip, a sum, a margin, an effect or a direction. Every end lies between the sums that there are."""
    premise = random_premise(rng)
    cut, other, gap = rng.integers([-4, -4, 0], [5, 5, 6]) + 0.25
    anywhere = Window(), Window()
    is_x = sx.compare(sx.Column("s"), "==", sx.Text("x"))
    kinds = [
        Obligation((premise, sx.TRUE), ("s",)),
        Obligation.of_one_input(premise, Window(above=cut) if other > 0 else Window(up_to=cut)),
        Obligation((premise, sx.TRUE), ("s",), windows=(Window(above=cut), Window(up_to=other)), gap=0.25),
        Obligation((sx.And((premise, is_x)), sx.Not(is_x)), ("s",), windows=anywhere, gap=gap),
        Obligation((premise, sx.TRUE), ("c", "s"), windows=(Window(above=cut), Window(up_to=cut)), gap=gap),
        Obligation((premise, sx.TRUE), ("a",), windows=anywhere, gap=0.25, lower=int(other > 0)),
    ]
    return kinds[rng.integers(len(kinds))]


def breaking_pairs(form, obligation):
    """By input 0 and input 1, whether the pair is all that the obligation rules out."""
    sums = sums_of(form)
    first, second = (
        Table(TableSource(ROWS)).evaluate(sx.And((premise, sx.TRUE))).fill_null(False).to_numpy()
        & (window.above < sums)
        & (sums <= window.up_to)
        for premise, window in zip(obligation.premises, obligation.windows, strict=True)
    )
    pairs = first[:, None] & second & (sums[:, None] - sums > obligation.gap)
    for name in "abcs":
        cells = ROWS[name].cast(pl.String).fill_null("").to_numpy()
        if name not in obligation.changed:
            pairs &= cells[:, None] == cells
        elif obligation.lower is not None:
            pairs &= cells[:, None] > cells if obligation.lower else cells[:, None] < cells
    return pairs


def is_true(form, obligation):
    return not breaking_pairs(form, obligation).any()
