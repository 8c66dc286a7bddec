"""Rule lists for a table. Actions 0 and 1 are the heads `score` and `!score`; the rest are literals."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fairlogic.hlmrf.rounding import fingerprints, numbered
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.measures.accuracy import area_under_roc
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.structure import scorecards
from fairlogic.structure.constraints import Constraints
from fairlogic.structure.literals import LEAST_SUPPORT, Literals
from fairlogic.structure.multipliers import MultiplierEstimator
from fairlogic.structure.rule_space import Clause, Clauses, Memo, Options, Priors, Scored, tidy

MAX_RULES = 20
# Accuracy moves in steps; this much of the smooth loss beside it shows the search the slope.
_SMOOTHING = 0.5
# The best of some hundred literals wins about this many rows of accuracy by chance.
_LUCK_OF_ACCURACY = 4
_HEADS, _LONGEST_BODY, _MOST_CELLS = 2, 3, 2000
# How hard a fit is held to a line on scores, for each unit of its price.
_STIFFNESS = 100.0
# How far from the threshold a score still counts as near it.
_NEAR = 0.15


@dataclass(frozen=True, eq=False)
class _Patterns:
    """`mass` and `wins` are shares of all rows, by pattern and cell; `limits` by inequality and pattern."""

    fires: Flags
    is_for: Flags
    mass: Floats
    wins: Floats
    pattern_of: Indices
    limits: Floats

    def scores(self, weights: Floats) -> Floats:
        scores: Floats = (self.fires @ (weights * self.is_for) / (self.fires @ weights)).round(12)
        return scores


class TableSpace:
    """Rows that no line tells apart form a cell. `signs` is +1 or -1 for a literal with an `expect`."""

    def __init__(
        self,
        literals: Literals,
        label: Floats,
        weights: Floats,
        constraints: Constraints,
        signs: Floats,
        priors: Priors,
        max_rules: int,
        joint: bool,
    ) -> None:
        self._literals, self._constraints, self._signs, self._priors, self._joint = (
            literals,
            constraints,
            signs,
            priors,
            joint,
        )
        self.action_count, self.max_clauses = _HEADS + len(literals.formulas), max_rules - 1
        self._label, self._mass = label, weights / weights.sum()
        self._wins, self._bins = self._mass * label, literals.bins.astype(np.float64)
        self._rows, self._is_binary = 1 / (self._mass**2).sum(), bool(np.isin(label, (0, 1)).all())
        self._label_square = float((self._wins * label).sum())
        self._least_mass = max(LEAST_SUPPORT, min(5 / self._rows, 0.05))
        per_mass = constraints.matrix.tocsc() / self._mass
        self._cell = numbered(fingerprints(per_mass).round(7))
        if self._cell.max() >= _MOST_CELLS:
            raise error(f"the learner takes requirements on up to {_MOST_CELLS:,} kinds of row")
        self._slopes = np.ascontiguousarray(
            per_mass.tocsc()[:, np.unique(self._cell, return_index=True)[1]].toarray()
        )
        self._by_inference = constraints.is_enforced & joint
        self._on_decisions, self._on_scores = (
            kind & ~self._by_inference for kind in (constraints.on_decisions, ~constraints.on_decisions)
        )
        self._offsets, self._multipliers = constraints.offset, np.zeros(len(constraints.offset))
        self._is_relaxed, on = False, self._on_decisions
        self._estimator = (
            MultiplierEstimator.fitted(literals.codes, label, self._mass, self._cell, self._slopes[on])
            if on.any()
            else None
        )
        needs_scores = (
            joint
            or self._on_scores.any()
            or not self._is_binary
            or any(not c.on_decisions for c in constraints.nonlinear)
        )
        self._fits_margins = on.any() and not needs_scores
        self._body = Memo(self._rows_of, 2000)
        self._forget()

    def _forget(self) -> None:
        self._errors = Memo(self._channels, 32)

    def with_margin(self, margin: float, loosening: float = 0.0) -> TableSpace:
        other = copy.copy(self)
        other._offsets = np.where(
            self._by_inference,
            self._constraints.offset - loosening,
            self._constraints.offsets(margin, loosening),
        )
        if self._estimator:
            on, other._multipliers = self._on_decisions, np.zeros(len(self._offsets))
            other._multipliers[on] = self._estimator.multipliers(
                other._offsets[on], self._constraints.penalty[on]
            )
        other._forget()
        return other

    def score(self, clauses: Clauses) -> Scored:
        found, on = self._patterns(clauses), self._on_decisions
        weights, loss = self._fitted(found)
        if self._is_relaxed:
            return Scored(clauses, weights, -100 * loss - 0.01 * len(clauses), 0.0)
        if on.any() and not self._joint:
            gain = (2 * found.wins - found.mass).sum(axis=1)
            limits = found.limits[on], self._offsets[on], self._constraints.penalty[on]
            scorecards.sweep_weights(weights, found.fires, found.is_for, gain, *limits, 1.5 / self._rows)
        scored = self._judged(clauses, found, weights)
        return replace(scored, reward=scored.reward - 100 * _SMOOTHING * loss)

    def relaxed(self) -> TableSpace:
        other = copy.copy(self)
        other._is_relaxed = bool(self._on_decisions.any())
        return other

    def options(self, base: Scored, partial: Clause) -> Options:
        channels, overall = self._errors(base)
        if not partial:
            gains = _gains(overall)
            best = np.array([gains.max(axis=0, initial=0), (-gains).max(axis=0, initial=0)])
            return Options(
                np.arange(_HEADS if len(gains) else 0),
                best[: len(gains) and _HEADS],
                np.ones(_HEADS),
                np.zeros(2),
            )
        if len(partial) > _LONGEST_BODY:
            return Options(np.zeros(0, np.int64), np.zeros((0, 2)), np.zeros(0), np.zeros(2))
        sums, own = overall, np.array([1.0, 0, 1, 0])
        if partial[1:]:
            counts = self._histograms(np.flatnonzero(self._body(tuple(sorted(partial[1:])))), channels)
            sums, own = self._bins @ counts, counts.sum(axis=0) / self._literals.codes.shape[1]
        is_valid = (sums[:, 0] >= self._least_mass) & (sums[:, 0] < own[0] * 0.999)
        for action in partial[1:]:
            # Of two literals on one column, neither may imply the other.
            is_valid &= (self._literals.bins & ~self._literals.bins[action - _HEADS]).any(axis=1)
        sign = -1 if partial[0] else 1
        return Options(
            np.flatnonzero(is_valid) + _HEADS,
            sign * _gains(sums[is_valid]),
            sums[is_valid, 0],
            sign * _gains(own),
        )

    def rules(self, scored: Scored) -> list[tuple[st.Rule, int]]:
        """With as few digits as keep the reward. The prior's two halves are one equation."""
        found = self._patterns(scored.clauses)
        exact = self._calibrated(found, scored.weights) if self._fits_margins else scored.weights
        exact, scored = exact / exact[:2].sum(), self._judged(scored.clauses, found, exact)
        for digits in range(2, 7):
            base, *rest = (tidy(weight, digits) for weight in np.delete(exact, 1))
            rounded = self._judged(scored.clauses, found, np.array([base, 1 - base, *rest]))
            if rounded.reward >= scored.reward - 0.01 and rounded.excess <= scored.excess + 1e-4:
                break
        score = sx.Name("score")
        rules = [
            (st.Rule(sx.compare(score, "=", sx.number(base)), sx.number(1), squared=True), len(self._label))
        ]
        for weight, (head, *body) in sorted(
            zip(rest, scored.clauses, strict=True), key=lambda pair: (pair[1][0], -pair[0])
        ):
            condition = sx.all_of(self._literals.formulas[action - _HEADS] for action in body)
            rule = st.Rule(
                sx.Implies(condition, sx.Not(score) if head else score), sx.number(weight), squared=True
            )
            rules.append((rule, int(self._body(tuple(body)).sum())))
        return rules

    def _rows_of(self, body: Sequence[int]) -> Flags:
        last = self._literals.holds(body[-1] - _HEADS) if len(body) == 1 else self._body(body[-1:])
        return last if len(body) == 1 else last & self._body(body[:-1])

    def _patterns(self, clauses: Clauses) -> _Patterns:
        codes = np.zeros(len(self._label), np.uint32)
        for clause in reversed(clauses):
            codes += codes
            codes += self._body(clause[1:])
        cells = self._slopes.shape[1]
        fires, mass, wins, pattern_of = scorecards.patterns(
            codes, len(clauses), self._cell, cells, self._mass, self._wins
        )
        is_for = np.array([True, False, *(clause[0] == 0 for clause in clauses)])
        return _Patterns(fires, is_for, mass, wins, pattern_of, self._slopes @ mass.T)

    def _fitted(self, found: _Patterns) -> tuple[Floats, float]:
        """Weights for the label, shifted by what accepting a row costs the requirements; and their loss."""
        if self._fits_margins:
            worth = self._worth(np.array([[1.0], [0.0]]))
            wins, losses = found.wins, found.mass - found.wins
            reward, regret = (
                wins @ side[0] + losses @ side[1] for side in (np.maximum(worth, 0), np.maximum(-worth, 0))
            )
            return scorecards.fit_margins(found.fires, found.is_for, reward, regret)
        mass, on = found.mass.sum(axis=1), self._on_scores
        target = (found.wins.sum(axis=1) - self._multipliers @ found.limits / 2) / mass
        limits = found.limits[on], self._offsets[on], _STIFFNESS * self._constraints.penalty[on]
        weights = scorecards.fit_weights(found.fires, found.is_for, mass, target, *limits)
        scores = found.scores(weights)
        return weights, float(mass @ (scores * (scores - 2 * target))) * self._on_decisions.any()

    def _worth(self, label: Floats) -> Floats:
        """What accepting a row earns: 1 or -1 by its label, less its price in the requirements."""
        return np.asarray(2 * label - 1 - self._multipliers @ self._slopes)

    def _calibrated(self, found: _Patterns, weights: Floats) -> Floats:
        """Weight on both halves of the prior changes no decision, but brings scores nearer to chances."""
        mass, wins, is_prior = found.mass.sum(axis=1), found.wins.sum(axis=1), np.arange(len(weights)) < 2
        tries = [weights + is_prior * (extra - weights[:2].min()) for extra in np.geomspace(0.1, 10, 9)]
        best: Floats = min(tries, key=lambda tried: (s := found.scores(tried)) @ (mass * s - 2 * wins))
        return best

    def _inferred(self, found: _Patterns, weights: Floats) -> Floats:
        """The score of each pattern in each cell. Joint inference takes a decision for its score."""
        scores, by = found.scores(weights), self._by_inference
        if not by.any():
            return np.broadcast_to(scores[:, None], found.mass.shape)
        ceiling = np.where(self._constraints.is_required, 1e6, self._constraints.penalty)[by]
        hold = found.fires @ weights / weights[:2].sum()
        return scorecards.joint_scores(scores, hold, found.mass, self._slopes[by], self._offsets[by], ceiling)

    def _judged(self, clauses: Clauses, found: _Patterns, weights: Floats) -> Scored:
        """The fit is accuracy where decisions are constrained; else AUC less the squared error, or R²."""
        constraints, mass, wins, scores = (
            self._constraints,
            found.mass,
            found.wins,
            self._inferred(found, weights),
        )
        decisions = scores >= 0.5
        squared_error = float((mass * scores**2 - 2 * wins * scores).sum() + self._label_square)
        if not self._is_binary:
            fit = 1 - squared_error / float(self._label_square - self._wins.sum() ** 2)
        elif self._on_decisions.any():
            fit = float(np.where(decisions, wins, mass - wins).sum())
        else:
            is_true = np.arange(2 * scores.size) < scores.size
            fit = (
                area_under_roc(np.tile(scores.ravel(), 2), is_true, np.append(wins, mass - wins)) or 0.5
            ) - squared_error
        totals = [self._slopes @ (mass * outputs).sum(axis=0) for outputs in (decisions, scores)]
        excess = np.maximum(np.where(self._on_decisions, *totals) + self._offsets, 0) * ~self._by_inference
        charge, missed = (
            constraints.nonlinear_cost(scores[found.pattern_of, self._cell])
            if constraints.nonlinear
            else (0.0, 0.0)
        )
        is_contrary = [
            any(self._signs[a - _HEADS] == (1 if head else -1) for a in body) for head, *body in clauses
        ]
        luck = _LUCK_OF_ACCURACY if self._on_decisions.any() else 1
        reward = 100 * (fit - constraints.penalty @ excess - charge) - self._priors.cost(
            clauses, weights[2:], is_contrary, self._rows / luck
        )
        return Scored(clauses, weights, float(reward), float(excess @ constraints.is_required) + missed)

    def _channels(self, base: Scored) -> tuple[NDArray[np.float32], Floats]:
        """Each row's mass and error, then both by its nearness to the threshold; and sums by literal."""
        found = self._patterns(base.clauses)
        scores = self._inferred(found, base.weights)
        if self._fits_margins:
            scores = (
                1 / (1 + np.exp(found.fires @ np.where(found.is_for, -base.weights, base.weights)))[:, None]
            )
        scores = np.broadcast_to(scores, found.mass.shape)
        worths = self._worth(np.array([0.0, 1.0])[:, None, None])
        errors = (
            np.maximum(worths, 0) - np.abs(worths) * scores
            if self._fits_margins
            else (worths + 1) / 2 - scores
        )
        nearness = np.exp(-np.abs(scores - 0.5) / _NEAR)
        emphasis = np.array([np.ones_like(nearness), nearness / (nearness * found.mass).sum()])
        total = errors[0] * (found.mass - found.wins) + errors[1] * found.wins
        rows = found.pattern_of, self._cell, self._mass, self._label
        channels = scorecards.error_channels(*rows, errors, emphasis, (emphasis * total).sum(axis=(1, 2)))
        return channels, self._bins @ self._histograms(np.arange(len(channels)), channels)

    def _histograms(self, rows: Indices, channels: NDArray[np.float32]) -> Floats:
        return scorecards.histograms(self._literals.codes, rows, channels, self._bins.shape[1])


def _gains(sums: Floats) -> Floats:
    """The root of the squared error, in points, that shifting these rows against the rest would remove."""
    mass = sums[..., 0::2]
    return 10 * sums[..., 1::2] / np.sqrt(np.maximum(mass * (1 - mass), 0) + 1e-4)
