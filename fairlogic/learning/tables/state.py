"""The arrays that the annealer's kernels share. `moves` explains the words."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairlogic.runtime.arrays import Floats, Indices, Words

Totals = NDArray[np.int16]
Marks = NDArray[np.uint8]
# The places of a state's figures.
MERIT, COST, BEST, BEST_MERIT = range(4)


class Card(NamedTuple):
    """A unit's total is `start[0]` and the points of the rules that it meets.

    The others are by rule and literal. A rule with no points is unused, as is a literal with no members.
    """

    start: Indices
    points: Indices
    columns: Indices
    members: Indices
    # What each literal costs by itself.
    details: Floats


class Units(NamedTuple):
    """By unit. `mass` is by output first, and is 0 where no rule can change that output."""

    cut: Totals
    cell: Indices
    share: Floats
    mass: Floats
    wins: Floats


class Link(NamedTuple):
    """By total, from -1 up: the score, and the fit for each unit of mass and of wins. Ends are repeated."""

    scores: Floats
    plain: Floats
    winning: Floats
    minds_scores: bool


class Prices(NamedTuple):
    """The constraints. `slopes` is by cell and constraint.

    A `worth` is by output and unit: a decision's gain less its price, and minus the price of a score.
    """

    output: Indices
    slopes: Floats
    multipliers: Floats
    stiffness: Floats
    worth: Floats
    # Those by which the best card is chosen, which stay as they are.
    steady_multipliers: Floats
    steady_worth: Floats
    penalty: Floats
    # An excess beyond this breaks a requirement itself, and not only its margin.
    breaking: Floats


class Costs(NamedTuple):
    """As shares of the fit, and the limits on a rule."""

    rule: float
    literal: float
    # For each further value in a set, and each step of a threshold's roughness.
    detail: float
    threshold: float
    signs: float
    # For two opposed thresholds that have hardly any bins between them.
    sliver: float
    least_support: float
    most_points: int


class Pool(NamedTuple):
    """Bodies that were found beforehand, by body and literal. Unless it `builds`, a search uses no others."""

    columns: Indices
    members: Indices
    builds: bool


class State(NamedTuple):
    """A card, and all that follows from it."""

    card: Card
    totals: Totals
    # By rule, literal and unit, whether it is true; and the same for the whole rule.
    holds: Marks
    fires: Marks
    excess: Floats
    # By output and cell, the sum of mass times output.
    sums: Floats
    # Its fit less the steady prices, its costs, and the standing and the merit of the best card.
    figures: Floats
    best: Card
    best_sums: Floats


class Scratch(NamedTuple):
    """Room for one move. `words` is `marks` again, eight at a time."""

    trial: Card
    others: Totals
    marks: Marks
    fires: Marks
    words: Words
    units: Indices
    gains: Floats
    histogram: Floats
    offered: Indices
    moved: Floats
    excess: Floats
