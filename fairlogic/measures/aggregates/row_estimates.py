"""The aggregates that are read from each row's values: spread, ranking quality and controlled gaps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fractions import Fraction

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.measures.aggregates.comparisons import Sides
from fairlogic.measures.aggregates.estimates import Estimate
from fairlogic.measures.counting.needs import known
from fairlogic.measures.groups import CubeCells, Group
from fairlogic.measures.statistics import regression
from fairlogic.measures.statistics import student as spread
from fairlogic.measures.statistics.base import Statistic
from fairlogic.measures.statistics.ranking import Levels
from fairlogic.measures.statistics.regression import Control, Design
from fairlogic.runtime.arrays import Flags, Floats


def controls_of(measure: sx.Measure) -> list[sx.Expr]:
    """The controls of a measure, if it has any."""
    return [item for listed in measure.arguments if isinstance(listed, sx.Braces) for item in listed.items]


def standard_deviation(
    measure: sx.Measure, groups: Mapping[str, Group], cells: CubeCells, given: Flags
) -> Estimate:
    """The standard deviation of a number."""
    given = given & cells.truth(known(measure.of), groups)[0]

    def statistic() -> Statistic:
        rows, weights = cells.cube.rows_in(given)
        return spread.standard_deviation(cells.cube.values.array(measure.of)[rows], weights)

    return Estimate.of(statistic, cells, given)


def ranking_quality(
    quality: Callable[[Levels], Statistic],
    measure: sx.Measure,
    groups: Mapping[str, Group],
    cells: CubeCells,
    given: Flags,
) -> Estimate:
    """How well a number ranks the rows for which a formula is true above the others."""
    is_true, is_known = cells.truth(measure.arguments[0], groups)
    given = given & is_known & cells.truth(known(measure.of), groups)[0]

    def statistic() -> Statistic:
        rows, weights = cells.cube.rows_in(given)
        scores = cells.cube.values.array(measure.of)[rows]
        order = np.argsort(scores)
        truths = is_true[cells.cube.cell_of_row[rows]]
        return quality(Levels.of(scores[order], truths[order], weights[order]))

    return Estimate.of(statistic, cells, given)


def adjusted_gap(
    measure: sx.Measure, groups: Mapping[str, Group], cells: CubeCells, given: Flags
) -> Estimate:
    """The group's coefficient by least squares."""
    return _adjusted(regression.adjusted_gap, Fraction(0), measure, groups, cells, given)


def adjusted_odds_ratio(
    measure: sx.Measure, groups: Mapping[str, Group], cells: CubeCells, given: Flags
) -> Estimate:
    """The exponential of the group's coefficient by logistic regression."""

    def fit(outcome: Floats, design: Design) -> Statistic:
        return regression.adjusted_odds_ratio(outcome > 0, design)

    return _adjusted(fit, Fraction(1), measure, groups, cells, given)


def _adjusted(
    fit: Callable[[Floats, Design], Statistic],
    against_itself: Fraction,
    measure: sx.Measure,
    groups: Mapping[str, Group],
    cells: CubeCells,
    given: Flags,
) -> Estimate:
    for node in (measure.of, *controls_of(measure)):
        given = given & cells.truth(known(node), groups)[0]
    sides = Sides.of(measure, groups, cells, given)

    def statistic() -> Statistic:
        rows, weights = cells.cube.rows_in(sides.both)
        values = cells.cube.values
        controls = [
            Control(values=values.array(node)[rows], is_factor=values.is_text(node))
            for node in controls_of(measure)
        ]
        design = Design.of(sides.group[cells.cube.cell_of_row[rows]], controls, weights)
        return fit(values.array(measure.of)[rows], design)

    return sides.estimate(statistic, against_itself, cells)
