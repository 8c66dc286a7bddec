"""The compiled annealer, its trees and its seeds, against slow and obvious twins."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import linprog
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_predict
from test_learn import POLICY, applicants, decided, learn

import fairlogic
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show
from fairlogic.learning.tables import annealing, fitting
from fairlogic.learning.tables.binning import Source, binned, roundest_between
from fairlogic.learning.tables.boosting import Booster
from fairlogic.learning.tables.costs import card_cost
from fairlogic.learning.tables.literals import Column, Grid
from fairlogic.learning.tables.seeds import seeds
from fairlogic.learning.tables.state import COST, MERIT, Costs
from fairlogic.runtime.context import RunContext


def bins_of(values, name="x"):
    source = Source(sx.Name(name), sx.Column(name), pl.Series(values))
    return binned(source, np.ones(len(values)), (), lambda literal: True)[0]


def grid_of(*columns):
    free = np.zeros(62, np.int64)
    columns = [Column.of(bins_of(own), free, [], lambda literal: True) for own in columns]
    return Grid.of(columns, np.arange(len(columns[0].bins.codes)))


@pytest.fixture
def annealers(monkeypatch):
    """Every annealer that `learn` makes, with the card that it began from."""
    made = []

    def recording(problem, card, *others):
        made.append((annealing.Annealer(problem, card, *others), card))
        return made[-1][0]

    monkeypatch.setattr(fitting, "Annealer", recording)
    return made


def totals_of(problem, card):
    def meets(codes, rule):
        literals = zip(card.columns[rule], card.members[rule].tolist(), strict=True)
        return all(members >> int(codes[column]) & 1 for column, members in literals if members)

    rules = np.flatnonzero(card.points)
    rows = problem.grid.codes
    return np.array([card.start[0] + sum(card.points[r] for r in rules if meets(row, r)) for row in rows])


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        (6000, "require impact_ratio(g) >= 0.9 for g in sex"),
        (400, "require abs(risk_difference(g)) <= 0.05 for g in sex\nrequire rate(decision) <= 0.3"),
        (400, 'require abs(predictive_parity_gap(g)) <= 0.05 for g in sex\nteam == "lab" -> !score .'),
    ],
)
def test_what_the_moves_keep_track_of_is_what_the_card_gives(rows, lines, annealers):
    learn(POLICY + lines, applicants(rows), evaluations=10)
    annealer, first = annealers[-1]
    problem, state, prices = annealer._problem, annealer._state, annealer._prices
    units, link = problem.units, problem.link

    def outputs_and_merit(card):
        totals = totals_of(problem, card)
        level = np.clip(totals + 1, 0, len(link.scores) - 1)
        outputs = np.array([totals >= units.cut, link.scores[level]])
        fit = units.mass[1] @ link.plain[level] + units.wins @ link.winning[level]
        of_scores = fit + prices.steady_worth[1] @ outputs[1]
        return outputs, prices.steady_worth[0] @ outputs[0] + link.minds_scores * of_scores

    outputs, merit = outputs_and_merit(state.card)
    assert (state.totals == totals_of(problem, state.card)).all()
    assert state.figures[MERIT] == pytest.approx(merit - outputs_and_merit(first)[1], abs=1e-9)
    assert state.figures[COST] == card_cost(problem.grid, problem.costs, state.card) < 1
    sums = problem.fixed_sums + problem.cells.sums(units.cell, units.mass * outputs)
    assert state.excess == pytest.approx(annealer._excess(sums), abs=1e-9)


@pytest.mark.long
def test_a_card_is_as_accurate_as_the_best_decisions_that_meet_the_line():
    """Eight kinds of row, so few that every set of them can be tried."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.integers(2, size=(40_000, 3)), columns=list("abc"))
    rows["sex"] = np.where(rng.random(len(rows)) < 0.25 + 0.5 * rows.a, "M", "F")
    rows["hired"] = rng.random(len(rows)) < 0.1 + 0.45 * rows.a + 0.25 * rows.b + 0.15 * rows.c
    kind = (rows.a + 2 * rows.b + 4 * rows.c).to_numpy()
    is_hired, is_male = rows.hired.to_numpy(), (rows.sex == "M").to_numpy()

    def figures(decisions):
        return (decisions == is_hired).mean(), abs(decisions[is_male].mean() - decisions[~is_male].mean())

    every = [figures(np.array(chosen)[kind]) for chosen in itertools.product([False, True], repeat=8)]
    result = learn(POLICY + "require abs(parity_gap(g)) <= 0.2 for g in sex", rows, evaluations=100)
    accuracy, gap = figures(decided(result, rows).decision.to_numpy() == 1)
    assert gap <= 0.2
    assert accuracy == max(own for own, gap in every if gap <= 0.19) < max(every)[0]

    # The trees may also split a kind, so their figure is that of the linear program.
    slopes = np.where(rows.sex == "M", 1 / (rows.sex == "M").sum(), -1 / (rows.sex == "F").sum())
    gains = np.bincount(kind, 2 * rows.hired - 1) / len(rows)
    exact = linprog(-gains, [np.bincount(kind, slopes)], [0.192], bounds=(0, 1))
    assert result.to_dict()["ceiling"]["accuracy"] == pytest.approx(
        1 - rows.hired.mean() - exact.fun, abs=0.005
    )


def test_each_further_threshold_and_each_opposed_pair_is_charged():
    grid = grid_of(np.arange(100) % 5)
    costs = Costs(
        rule=0, literal=0, detail=0, threshold=1, signs=10, sliver=100, least_support=0, most_points=8
    )

    def cost(*rules):
        card = annealing.empty_card(len(rules), 1, 0)
        card.points[:], card.members[:, 0] = zip(*rules, strict=True)
        return card_cost(grid, costs, card)

    from_two, from_three, below_two = 0b11100, 0b11000, 0b00011
    assert cost((1, from_two), (-2, below_two)) == 0
    assert cost((1, from_two), (1, from_three)) == 1
    assert cost((1, from_two), (1, below_two)) == 10
    assert cost((1, from_two), (-1, from_three)) == 11
    grid = grid_of(np.arange(4000) % 40)
    assert cost((1, 2**20 - 1), (-1, 2**21 - 1)) == 111


def test_the_trees_estimate_as_well_as_scikit_learns_and_do_not_see_their_own_row():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=(2, 3000)), rng.integers(8, size=3000)
    chance = 1 / (1 + np.exp(-x[0] - x[0] * x[1] - (kind % 3 == 0)))
    labels = 1.0 * (rng.random(3000) < chance)
    grid = grid_of(*x, kind.astype(str))
    booster = Booster(grid.codes, grid.missing, grid.is_ordered, np.ones(3000), rng, RunContext())
    peer = HistGradientBoostingRegressor(max_iter=60, max_leaf_nodes=8, categorical_features=[2])
    theirs = cross_val_predict(peer, grid.codes, labels, cv=4)
    assert np.mean((booster.estimates(labels) - chance) ** 2) < 1.2 * np.mean((theirs - chance) ** 2)
    noise = rng.normal(size=3000)
    assert np.corrcoef(booster.estimates(noise), noise)[0, 1] < 0.05


def test_the_first_seed_is_the_best_of_all_short_clauses_and_noise_has_none():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(7, 1000))
    labels = 1.0 * (x[1] ^ x[3] ^ x[6] ^ (rng.random(1000) < 0.1))
    grid = grid_of(*x)

    def strength(fires):
        return abs(np.corrcoef(fires, labels)[0, 1])

    bodies = (
        tuple(zip(columns, sides, strict=True))
        for length in (1, 2, 3)
        for columns in itertools.combinations(range(7), length)
        for sides in itertools.product([1, 2], repeat=length)
    )
    assert seeds(grid, labels, 3, rng)[0] == max(bodies, key=lambda body: strength(grid.fires(body)))
    assert seeds(grid, rng.permutation(labels), 3, rng) == seeds(grid, labels, 2, rng) == []


@pytest.mark.long
def test_a_parity_of_three_columns_is_learned():
    rng = np.random.default_rng(0)
    rows, fresh = (pd.DataFrame(rng.integers(2, size=(2000, 30))).add_prefix("x") for _ in range(2))
    label = rows.x4 ^ rows.x11 ^ rows.x29 ^ (rng.random(2000) < 0.05)
    result = fairlogic.parse("").learn(rows.assign(label=label), evaluations=60)
    assert (decided(result, fresh).decision == fresh.x4 ^ fresh.x11 ^ fresh.x29).all()


@pytest.mark.parametrize(
    ("below", "above", "edge"),
    [(39, 40, 40), (6849, 7298, 7000), (-1, 3, 0), (0.123, 0.127, 0.125), (-7, -6.6, -6.8), (41, 48, 45)],
)
def test_thresholds_are_round(below, above, edge):
    assert roundest_between(below, above) == Fraction(str(edge))


@pytest.mark.parametrize(
    "values",
    [
        [None if x % 11 == 0 else x * 37 % 1000 / 8 for x in range(300)],
        [None if x % 11 == 0 else "abcde"[x % 5] for x in range(1000)] + ["rare"],
        [None, True, False, True],
    ],
    ids=["numbers", "categories", "truths"],
)
def test_a_printed_literal_selects_the_rows_of_its_bins(values):
    bins = bins_of(values)
    sets = [1, bins.known - 1, bins.known, 1 << bins.missing, 3, bins.known & ~3 or 1]
    reports = "\n".join(f"report count({show(bins.formula(members))})" for members in sets)
    document = fairlogic.parse(reports).check(pl.DataFrame({"x": values})).to_dict()
    counts = [line["results"][0]["value"] for line in document["reports"]]
    assert counts == [sum(members >> int(code) & 1 for code in bins.codes) for members in sets]
