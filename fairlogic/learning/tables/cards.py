"""A points card, and the rules that give the same scores.

A linear rule of weight p moves the score by p / 2w against a squared prior of weight w. So a rule's weight
is its points, and a row's score depends on its total alone:

    score = clip(base + total / 2w, 0, 1)
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.learning.tables.binning import Bins
from fairlogic.runtime.arrays import Flags, Floats, Indices

# What a point may be worth. The weight of the prior is a short decimal for each.
STEPS = tuple(Fraction(1, parts) for parts in (4, 10, 20, 25, 40, 50, 100))


@dataclass(frozen=True, eq=False)
class CardRule:
    """The points of the rows that are in each of these sets of bins."""

    body: Sequence[tuple[Bins, int]]
    points: int

    def fires(self, rows: Indices) -> Flags:
        """Which of these rows meet it."""
        holds = [members >> bins.codes[rows].astype(np.int64) & 1 for bins, members in self.body]
        return np.asarray(np.all(holds, axis=0))

    @property
    def statement(self) -> st.Rule:
        """The rule, in the rule language."""
        score = sx.Name("score")
        condition = sx.all_of(bins.formula(members) for bins, members in self.body)
        head = score if self.points > 0 else sx.Not(score)
        return st.Rule(sx.Implies(condition, head), sx.number(abs(self.points)))


@dataclass(frozen=True)
class PointsCard:
    """Rules with whole points. A row that meets none has the score `base`, and each point adds `step`."""

    rules: Sequence[CardRule]
    base: Fraction
    step: Fraction

    def totals(self, rows: Indices) -> Indices:
        """The points of these rows."""
        return sum((rule.points * rule.fires(rows) for rule in self.rules), np.zeros(len(rows), np.int64))

    def scores(self, rows: Indices) -> Floats:
        """The scores of these rows, if no hard rule applies."""
        return self._scores(self.totals(rows))

    def _scores(self, totals: Indices) -> Floats:
        return (float(self.base) + float(self.step) * totals).clip(0, 1).round(9)

    def calibrated(self, cut: float, rows: Indices, labels: Floats, weights: Floats) -> PointsCard:
        """The card that decides alike at this cut-off, and whose scores are nearest to the labels."""
        rounded = round(Fraction(cut), 4)
        # The total at which the score would be the cut-off, if it lay midway between two.
        middle = math.ceil(round((cut - self.base) / self.step, 9)) - Fraction(1, 2)
        totals = self.totals(rows)
        cards = (replace(self, base=rounded - middle * step, step=step) for step in STEPS)
        return min(cards, key=lambda card: weights @ (card._scores(totals) - labels) ** 2)

    def shortened(self, share: float, rows: Indices) -> PointsCard:
        """The card with only this share of its rules: those whose points vary most among these rows."""
        points = {rule: rule.points * rule.fires(rows) for rule in self.rules}
        weakest = sorted(points, key=lambda rule: points[rule].std())[: math.ceil((1 - share) * len(points))]
        shift = round(sum(points[rule].mean() for rule in weakest))
        kept = [rule for rule in self.rules if rule not in weakest]
        return replace(self, rules=kept, base=self.base + shift * self.step)

    def statements(self, rows: Indices) -> list[tuple[st.Rule, int]]:
        """The prior and then the rules, each with the number of these rows that meet it."""
        equation = sx.compare(sx.Name("score"), "=", sx.number(self.base))
        prior = st.Rule(equation, sx.number(1 / (2 * self.step)), squared=True)
        return [(prior, len(rows)), *((rule.statement, int(rule.fires(rows).sum())) for rule in self.rules)]
