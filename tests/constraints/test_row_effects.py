"""Each row's effect on a line, against turning that row's decision and counting again with pandas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fairlogic
from fairlogic.constraints.effects import Decided
from fairlogic.constraints.inequalities import Lineariser
from fairlogic.constraints.margins import margins, slacks, standard_errors
from fairlogic.constraints.tangents import tangents
from fairlogic.evaluation.binding import bind_lines
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Source
from fairlogic.language.program import parse_program
from fairlogic.language.threshold import ACCEPTED, score_threshold, with_acceptance
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.options import InferOptions


def people(size, seed=0):
    """Some have no `pay`, and some no weight. `d` is the decision, which favours group b."""
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b", "c"], size)
    return pd.DataFrame(
        {
            "kind": group,
            "y": rng.integers(2, size=size),
            "w": rng.integers(4, size=size),
            "pay": np.where(rng.random(size) < 0.1, np.nan, rng.integers(1, 9, size)),
            "p": np.where(group == "a", 0.8, 0.1),
            "q": np.where(group == "a", 0.2, 0.9),
            "d": rng.random(size) < np.where(group == "b", 0.7, 0.4),
        }
    )


def expanded(claim, frame, weighting="weight w"):
    """The line over the rows, which are decided as `d` says; and those rows."""
    text = (
        f'data "" {weighting}\nsensitive kind\nsensitive guess probabilities "a": p, "other": q\n'
        f"let label = y == 1\n1: score\nrequire {claim}"
    )
    program = parse_program(Source("<test>", text))
    loaded = bind_lines(load_policy(program, Request.of(InferOptions(data=frame))))
    (line,) = loaded.lines
    line = replace(line, measures=(with_acceptance(line.measures[0], score_threshold(loaded.decision)),))
    rows = loaded.rows.with_values({ACCEPTED: pl.Series(frame.d), sx.SCORE: pl.Series(frame.d * 1.0)})
    return expand_lines([line], rows)[0], rows


def exactly(claim, frame):
    expansion, rows = expanded(claim, frame)
    return Lineariser(rows.table, rows.weights(), [expansion.line]).inequalities(expansion)


def tangent_of(claim, frame, weighting="weight w"):
    expansion, rows = expanded(claim, frame, weighting)
    decided = Decided.of(rows, {ACCEPTED: pl.Series([False, True]), sx.SCORE: pl.Series([0.0, 1.0])})
    _, tangent = next(tangents([expansion], decided))
    return tangent, decided


def mean(frame, values, members):
    weights = frame.w * members * values.notna()
    return (weights * values.fillna(0)).sum() / weights.sum()


def rate(frame, group, among=True):
    return mean(frame, frame.d, (frame.kind == group) & among)


def precision(frame, group):
    return mean(frame, frame.y, (frame.kind == group) & frame.d)


def odds(chance):
    return chance / (1 - chance)


def changes(measure, frame, rows):
    """For each of these rows, the measure with it approved less the measure with it refused."""
    turned = [(frame.d | (frame.index == row), frame.d & (frame.index != row)) for row in rows]
    return np.array([measure(frame.assign(d=up)) - measure(frame.assign(d=down)) for up, down in turned])


LINEAR = {
    'gap(kind == "a", kind == "b")': lambda f: rate(f, "a") - rate(f, "b"),
    'rate(decision given kind == "a" && !label)': lambda f: rate(f, "a", f.y == 0),
    "rate(decision != label)": lambda f: mean(f, f.d != f.y, True),
    "mean(score * pay)": lambda f: mean(f, f.d * f.pay, True),
    'count(decision && kind == "c")': lambda f: (f.w * f.d * (f.kind == "c")).sum(),
}
RATIOS = {
    'rate(decision given kind == "a") / rate(decision given kind == "b")': lambda f: (
        rate(f, "a") / rate(f, "b")
    ),
    'rate(label given decision && kind == "a")': lambda f: precision(f, "a"),
}
OTHERS = {
    'odds_ratio(kind == "a", kind == "b")': lambda f: odds(rate(f, "a")) / odds(rate(f, "b")),
    'abs(gap(kind == "a", kind == "b"))': lambda f: abs(rate(f, "a") - rate(f, "b")),
    'rate(label given decision && kind == "a") - rate(label given decision && kind == "b")': lambda f: (
        precision(f, "a") - precision(f, "b")
    ),
    'rate(decision given guess == "a")': lambda f: mean(f, f.d, f.p),
}
MEASURES = LINEAR | RATIOS | OTHERS


@pytest.mark.parametrize("measure", LINEAR)
def test_an_inequality_has_each_rows_exact_effect(measure):
    frame = people(30)
    system = exactly(f"{measure} <= 0.25", frame)
    assert system.matrix.toarray()[0] == pytest.approx(changes(LINEAR[measure], frame, range(30)))
    assert system.matrix @ frame.d + system.offset == pytest.approx([LINEAR[measure](frame) - 0.25])


@pytest.mark.parametrize("measure", RATIOS)
def test_a_ratios_inequalities_hold_just_when_it_does(measure):
    frame = people(60)
    system = exactly(f"{measure} >= 0.5501", frame)
    rng = np.random.default_rng(0)
    choices = rng.random((40, 60)) < np.where(frame.kind == "b", 0.8, 0.45)
    expected = [RATIOS[measure](frame.assign(d=decisions)) >= 0.5501 for decisions in choices]
    assert [(system.matrix @ decisions + system.offset <= 0).all() for decisions in choices] == expected
    assert 0 < np.mean(expected) < 1


@pytest.mark.parametrize("measure", MEASURES)
def test_a_tangent_has_each_rows_effect_to_first_order(measure):
    frame = people(3000)
    tangent, decided = tangent_of(f"{measure} >= 0.25", frame)
    effects = frame.w * tangent.effects(decided)
    tolerance = 1e-6 if measure in LINEAR else 0.02
    assert list(-effects[:16]) == pytest.approx(changes(MEASURES[measure], frame, range(16)), rel=tolerance)
    assert tangent.excess(decided) == pytest.approx(0.25 - MEASURES[measure](frame))


def test_the_excess_of_a_line_that_has_no_inequalities():
    frame = people(60)
    expansion, rows = expanded('abs(gap(kind == "a", kind == "b")) >= 0.9', frame)
    lineariser = Lineariser(rows.table, rows.weights(), [expansion.line])
    with pytest.raises(fairlogic.InputError, match="unconnected"):
        lineariser.inequalities(expansion)
    other = frame.assign(d=frame.y == 1)
    curved = lineariser.curved(expansion)
    (excess,) = curved.excess(curved.sums @ other.d.to_numpy(float))
    assert excess == pytest.approx(0.9 - abs(rate(other, "a") - rate(other, "b")))


@pytest.mark.parametrize("measure", [next(iter(LINEAR)), *RATIOS])
def test_a_standard_error_is_the_spread_over_resampled_rows(measure):
    frame = people(600)
    tangent, decided = tangent_of(f"{measure} <= 1", frame)
    draws = np.random.default_rng(0).poisson(size=(150, len(frame)))
    spread = np.std([MEASURES[measure](frame.assign(w=frame.w * counts)) for counts in draws])
    assert tangent.standard_error(decided) == pytest.approx(spread, rel=0.12)


def test_a_count_of_people_gives_the_error_of_as_many_rows():
    frame = people(200)
    claim = 'gap(kind == "a", kind == "b") <= 0.1'
    counted, decided = tangent_of(claim, frame, "copies w")
    copies, decided_copies = tangent_of(claim, frame.loc[frame.index.repeat(frame.w)].reset_index(), "")
    assert counted.standard_error(decided) == pytest.approx(copies.standard_error(decided_copies))


def test_the_error_of_inequalities_is_the_spread_over_random_decisions():
    system = exactly("abs(parity_gap(g)) <= 0.1 for g in kind", people(300))
    decisions = np.random.default_rng(0).random((300, 2000)) < 0.5
    errors = standard_errors(0.5 * system.matrix, np.ones(300))
    assert errors == pytest.approx((system.matrix @ decisions).std(axis=1), rel=0.06)


@pytest.mark.parametrize(
    ("claim", "slack"),
    [
        ('gap(kind == "a", kind == "b") <= 0.1', 0.1),
        ("rate(decision) <= 0.3", 0.3),
        ("rate(decision) >= 0.3", 0.7),
        ('gap(kind == "a", kind == "b") >= 0.1', -0.1),
    ],
)
def test_the_slack_is_the_room_when_all_are_treated_alike_and_caps_the_margin(claim, slack):
    frame = people(200)
    system = exactly(claim, frame)
    tangent, decided = tangent_of(claim, frame)
    assert [*slacks(system.matrix, system.offset, 0.4), tangent.slack(decided)] == pytest.approx([slack] * 2)
    expected = [0.02, slack / 2] if slack > 0 else [0, 0]
    assert margins(np.array([0.01, 1.0]), 2, slack, 0.5) == pytest.approx(expected)
