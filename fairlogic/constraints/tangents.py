"""A policy's lines as linear constraints on means, taken where one model stands.

A ratio, a maximum or an absolute value is replaced by its tangent. A later model gives new tangents, and
the old ones stay, so that a group which was once treated badly is not forgotten.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fairlogic.constraints.effects import Decided, Mean
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.groups import closed
from fairlogic.measures.operators import OPERATORS
from fairlogic.measures.terms import Constant, Leaf, Term

_STEP = 1e-7
# The direction in which a measure breaks a bound, by the bound's first character.
_BREAKING_SIGNS = {"<": (1,), ">": (-1,), "=": (1, -1), "!": ()}
_ODDS_RATIOS = ("odds_ratio", "pooled_odds_ratio", "adjusted_odds_ratio")
_STEERABLE = ("mean", "count", "z_score", "adjusted_gap", *_ODDS_RATIOS)


@dataclass(frozen=True, eq=False)
class Tangent:
    """`constant` plus the means times their `slopes` must be at most 0.

    `doubt` is how many standard errors the line itself asks for, by its `at`.
    """

    constant: float
    slopes: Mapping[Mean, float]
    doubt: float
    # The position of the line that it comes from.
    line: int

    def excess(self, decided: Decided) -> float:
        """How far a model is beyond it; below 0 if it has room."""
        return self.constant + sum(slope * decided.read(mean).value for mean, slope in self.slopes.items())

    def standard_error(self, decided: Decided) -> float:
        """That of the excess on these rows."""
        influence = sum(slope * decided.read(mean).influence for mean, slope in self.slopes.items())
        return float(np.linalg.norm(influence))


def is_steerable(line: Line) -> bool:
    """Whether the line bounds means of the model's outcomes, or something that rises with a gap in them."""
    if line.is_universal or any(sx.contains(part, sx.DependsOn) for part in line.parts):
        return False
    measures = [part for part in sx.walk(line.measures[0]) if isinstance(part, sx.Measure)]
    return any(measure.function in _STEERABLE and sx.contains(measure, sx.Output) for measure in measures)


def tangents(expansions: Sequence[Expansion], decided: Decided) -> Iterator[tuple[Hashable, Tangent]]:
    """A constraint for each group and bound, with a key that is the same for every model."""
    for position, both in enumerate(expansions):
        line = both.line
        doubt = NormalDist().inv_cdf((1 + float(line.confidence or 0)) / 2)
        for estimator, expansion in enumerate(filter(None, [both, both.by_least_squares])):
            for case in expansion.cases:
                if not case.terms or case.terms[0].value is None or case.is_excused:
                    continue
                value = float(case.terms[0].value)
                gradient = _gradient(case.terms[0], decided)
                for bound in line.bounds if gradient else ():
                    for sign in _BREAKING_SIGNS[bound.operator[0]]:
                        slopes = {mean: sign * slope for mean, slope in gradient.items()}
                        linear = Tangent(0.0, slopes, doubt, position).excess(decided)
                        key = (
                            position,
                            estimator,
                            frozenset((mean, slope > 0) for mean, slope in slopes.items()),
                        )
                        yield (
                            key,
                            Tangent(sign * (value - float(bound.value)) - linear, slopes, doubt, position),
                        )


def _gradient(term: Term, decided: Decided) -> dict[Mean, float]:
    """The slope of a term in each mean that the model moves."""
    if isinstance(term, Constant) or term.value is None:
        return {}
    if isinstance(term, Leaf):
        return _leaf_gradient(term, decided)
    if term.chosen is not None:
        return _gradient(term.operands[term.chosen], decided)
    values = [float(operand.value or 0) for operand in term.operands]
    function = OPERATORS[term.operator].value
    gradient: dict[Mean, float] = defaultdict(float)
    for position, operand in enumerate(term.operands):
        moved = function([*values[:position], values[position] + _STEP, *values[position + 1 :]])
        partial = 0.0 if moved is None else (moved - function(values)) / _STEP
        for mean, slope in _gradient(operand, decided).items():
            gradient[mean] += partial * slope
    return {mean: slope for mean, slope in gradient.items() if abs(slope) > 1e-6}


def _leaf_gradient(leaf: Leaf, decided: Decided) -> dict[Mean, float]:
    function = leaf.measure.function
    of, given = leaf.closed()
    if function not in _STEERABLE or not sx.contains(sx.And((of, given)), sx.Output):
        return {}
    if function == "mean":
        return {Mean(of, given): 1.0}
    if function == "count":
        everyone = Mean(sx.all_of([of, given]), sx.TRUE)
        return {everyone: decided.read(everyone).mass}

    group, reference = (
        Mean(of, sx.all_of([given, closed(side, leaf.groups)])) for side in leaf.measure.sides
    )
    rates = [decided.read(side).value for side in (group, reference)]
    value = float(leaf.value or 0)
    if function in _ODDS_RATIOS:
        scales = [value / max(rate * (1 - rate), 1e-3) for rate in rates]
    elif function == "z_score" and rates[0] != rates[1]:
        scales = [value / (rates[0] - rates[1])] * 2
    else:
        scales = [1.0, 1.0]
    return {group: scales[0], reference: -scales[1]}
