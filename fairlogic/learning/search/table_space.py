"""Rule lists for a table. Actions 0 and 1 are the heads `score` and `!score`; the rest are literals.

`scorecards` explains the words pattern, cell, mass, wins and effects.
"""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fairlogic.constraints.row_kinds import fingerprints, numbered
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.learning.search import scorecards
from fairlogic.learning.search.annealing import MOST_POINTS, Annealer, CardRule, DecisionProblem, PointsCard
from fairlogic.learning.search.constraints import Constraints, expected_dual
from fairlogic.learning.search.likelihood import highest_log_likelihood
from fairlogic.learning.search.literals import LEAST_SUPPORT, Literals
from fairlogic.learning.search.rule_space import Clause, Clauses, Options, Scored, Settings
from fairlogic.learning.search.scorecards import PRIOR_RULES
from fairlogic.learning.search.whole_points import Rounder, WholePoints
from fairlogic.measures.accuracy import area_under_roc
from fairlogic.runtime.arrays import Flags, Floats, Indices

MAX_RULES = 20
_HEADS = 2
_FOR = 0
# By head: which way it moves the score.
_HEAD_SIGNS = (1, -1)
_LONGEST_BODY = 3
_MOST_CELLS = 2000
# Accuracy moves in steps; this much of the smooth loss beside it shows the search the slope.
_SMOOTHING = 0.5
# The best of some hundred literals wins about this many rows of accuracy by chance.
_LUCK_OF_ACCURACY = 4
# How hard a fit is held to a line on scores, for each unit of its penalty.
_STIFFNESS = 100.0
# How far from the threshold a score still counts as near it.
_NEAR = 0.15
# No rule is made for fewer rows than this, unless they are a twentieth of the table.
_FEWEST_ROWS = 20
# The points that a rule must earn if it is for few rows, or if it picks a narrow band of one column.
_SMALL_SHARE = 0.01
_SMALL_COST = 0.1
_NARROW_SHARE = 0.1
_NARROW_COST = 0.5
# On the relaxed problem, the log-likelihood that each literal must earn.
_EVIDENCE = 1.0
_EVIDENCE_IF_SMOOTHED = 0.3
_LEAST_RIDGE = 1e-4
# For the smoothed label.
_INVERSE_RIDGE = 0.03
_SHARE_OF_ESTIMATE = 0.7
_FEWEST_ANNEALED_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class _Patterns:
    """The rows, grouped by the rules that they fire."""

    fires: Flags
    is_for: Flags
    # Shares of all rows, by pattern and cell.
    mass: Floats
    wins: Floats
    pattern_of: Indices
    # By constraint and pattern.
    effects: Floats

    def scores(self, weights: Floats) -> Floats:
        """Each pattern's P / (P + N)."""
        scores: Floats = (self.fires @ (weights * self.is_for) / (self.fires @ weights)).round(12)
        return scores

    def squared_error(self, weights: Floats) -> float:
        """The scores' mean squared error, less a constant."""
        scores = self.scores(weights)
        return float(scores @ (self.mass.sum(axis=1) * scores - 2 * self.wins.sum(axis=1)))

    @cached_property
    def supports(self) -> Floats:
        """The share of the rows that fire each clause."""
        return np.asarray(self.mass.sum(axis=1) @ self.fires[:, PRIOR_RULES:])


class TableSpace:
    """The `RuleSpace` of a table. `signs` is +1 or -1 for a literal with an `expect`, and else 0."""

    def __init__(
        self,
        literals: Literals,
        label: Floats,
        weights: Floats,
        constraints: Constraints,
        signs: Floats,
        settings: Settings,
    ) -> None:
        self.topics = np.concatenate([np.arange(_HEADS), _HEADS + literals.column])
        # The prior is a rule too.
        self.max_clauses = settings.max_rules - 1
        self._literals = literals
        self._bins = sparse.csr_array(literals.bins).astype(np.float64)
        self._constraints = constraints
        self._signs = signs
        self._settings = settings
        self._joint = settings.joint
        self._cut = settings.cut.threshold.cut
        self._longest_body = _LONGEST_BODY
        self._evidence = _EVIDENCE
        self._heads = np.arange(_HEADS)
        if (level := settings.cut.level) is not None:
            # Only with rules in one direction does the score rank the rows as their points do.
            self._heads = np.array([int(level <= 0.5)])

        self._label = label
        self._is_binary = bool(np.isin(label, (0, 1)).all())
        self._mass = weights / weights.sum()
        self._wins = self._mass * label
        self._label_square = float((self._wins * label).sum())
        self._effective_rows = 1 / (self._mass**2).sum()
        self._least_mass = max(LEAST_SUPPORT, min(_FEWEST_ROWS / self._effective_rows, 0.05))
        self._ridge = max(_LEAST_RIDGE, 1 / self._effective_rows)
        self._bin_mass = np.bincount(
            literals.codes.ravel(), np.repeat(self._mass, literals.codes.shape[1]), literals.bins.shape[1]
        )
        self._cell, self._slopes = _cells(constraints, self._mass)

        # Each constraint is met in one of three ways.
        self._by_inference = constraints.is_enforced & settings.joint
        self._on_decisions = constraints.on_decisions & ~self._by_inference
        self._on_scores = ~constraints.on_decisions & ~self._by_inference
        self._constrains_decisions = bool(self._on_decisions.any())
        self._fits_margins = self._constrains_decisions and not self._needs_scores()
        self._offsets = constraints.offset
        self._multipliers = np.zeros(len(constraints.offset))
        self._dual = None
        if self._constrains_decisions:
            self._dual = expected_dual(
                literals.codes, 2 * (label - self._cut), self._row_slopes(), self._mass
            )

        self._is_relaxed = False
        self._rows_of = lru_cache(2000)(self._find_rows)
        self._errors_of = lru_cache(32)(self._find_errors)

    def _row_slopes(self) -> Floats:
        """By row and constraint on decisions."""
        return np.asarray(self._slopes[self._on_decisions][:, self._cell].T)

    def _needs_scores(self) -> bool:
        """Whether anything depends on the scores themselves, and not only on the decisions."""
        if self._joint or self._on_scores.any() or not self._is_binary or self._settings.by_likelihood:
            return True
        return any(not line.on_decisions for line in self._constraints.nonlinear)

    def with_margin(self, margin: float, loosening: float = 0.0) -> TableSpace:
        """The same problem with other bounds, and the multipliers that go with them."""
        constraints = self._constraints
        other = copy.copy(self)
        other._offsets = np.where(
            self._by_inference, constraints.offset - loosening, constraints.offsets(margin, loosening)
        )
        if self._dual:
            chosen = self._on_decisions
            other._multipliers = np.zeros(len(self._offsets))
            other._multipliers[chosen] = self._dual.multipliers_for_true(
                self._row_slopes(), -other._offsets[chosen], constraints.penalty[chosen]
            )
        # The errors depend on the multipliers, so the copy cannot share their cache.
        other._errors_of = lru_cache(32)(other._find_errors)
        return other

    def smoothed(self) -> TableSpace:
        """The same problem for few rows: shorter rules, and a label with most of its noise taken out."""
        other = copy.copy(self)
        other._longest_body = _LONGEST_BODY - 1
        if self._is_binary and self._literals.formulas:
            other._label = _smoothed_label(self._literals, self._label, self._mass)
            other._wins = self._mass * other._label
            other._label_square = float(other._wins @ other._label)
            other._evidence = _EVIDENCE_IF_SMOOTHED
            other._errors_of = lru_cache(32)(other._find_errors)
        return other

    def relaxed(self) -> TableSpace:
        """The same problem with Lagrange multipliers in place of the constraints on decisions."""
        other = copy.copy(self)
        other._is_relaxed = self._constrains_decisions
        return other

    def score(self, clauses: Clauses) -> Scored:
        """Learn the weights of these clauses, and work out their reward."""
        patterns = self._patterns(clauses)
        if self._fits_margins:
            weights, loss = self._fit_margins(patterns)
        else:
            weights, loss = self._fit_scores(patterns)
        if self._is_relaxed:
            literals = sum(len(clause) - 1 for clause in clauses)
            reward = -100 * (loss + self._evidence * literals / self._effective_rows) - self._oddness(
                clauses, patterns.supports
            )
            reward -= self._contrary_cost(clauses, weights)
            return Scored(clauses=clauses, weights=weights, reward=reward, excess=0.0)
        if self._constrains_decisions and not self._joint:
            self._sweep(patterns, weights)
        fit = self._log_likelihood(patterns) if self._settings.by_likelihood else None
        scored = self._judge(clauses, patterns, weights, fit)
        return replace(scored, reward=scored.reward - 100 * _SMOOTHING * loss)

    def options(self, base: Scored, partial: Clause) -> Options:
        """The heads if `partial` is empty, and else the literals that would narrow its body."""
        channels, overall_sums = self._errors_of(base)
        if not partial:
            return _head_options(self._heads, _gains(overall_sums))
        head, *body = partial
        if len(body) >= self._longest_body:
            return Options.none()
        if body:
            rows = np.flatnonzero(self._rows_of(tuple(sorted(body))))
            histograms = self._histograms(rows, channels)
            sums = self._bins @ histograms
            # Every column's bins hold each row once.
            body_sums = histograms.sum(axis=0) / self._literals.codes.shape[1]
        else:
            sums = overall_sums
            # All of the mass, whose centred errors add up to 0.
            body_sums = np.array([1.0, 0, 1, 0])
        support = sums[:, 0]
        is_valid = (support >= self._least_mass) & (support < body_sums[0] * 0.999)
        for action in body:
            # Of two literals on one column, neither may imply the other.
            alike = np.flatnonzero(self._literals.column == self._literals.column[action - _HEADS])
            is_valid[alike] &= (self._literals.bins[alike] & ~self._literals.bins[action - _HEADS]).any(
                axis=1
            )
        return Options(
            actions=np.flatnonzero(is_valid) + _HEADS,
            gains=_HEAD_SIGNS[head] * _gains(sums[is_valid]),
            support=support[is_valid],
            current_gains=_HEAD_SIGNS[head] * _gains(body_sums),
        )

    def rules(self, scored: Scored) -> list[tuple[st.Rule, int]]:
        """The rules, each with its support: the prior as one equation, then those for, heaviest first."""
        whole = self._whole_points(scored)
        weights = whole.weights[PRIOR_RULES:].tolist()
        score = sx.Name("score")
        equation = sx.compare(score, "=", sx.number(whole.base_rate))
        prior = st.Rule(equation, sx.number(whole.prior_weight), squared=True)
        rules = [(prior, len(self._label))]
        heads = (score, sx.Not(score))
        weighted = (pair for pair in zip(weights, scored.clauses, strict=True) if pair[0])
        for weight, (head, *body) in sorted(weighted, key=lambda pair: (pair[1][0], -pair[0])):
            condition = self._literals.conjunction(action - _HEADS for action in body)
            rule = st.Rule(sx.Implies(condition, heads[head]), sx.number(weight), squared=True)
            rules.append((rule, int(self._rows_of(tuple(body)).sum())))
        return rules

    @property
    def suits_annealing(self) -> bool:
        """Whether only decisions at a fixed cut-off count, and there are rows enough to fit them directly."""
        is_plain = self._fits_margins and self._settings.cut.level is None and not self._constraints.nonlinear
        has_rules = bool(self.max_clauses and self._literals.formulas)
        return is_plain and has_rules and self._effective_rows >= _FEWEST_ANNEALED_ROWS

    def annealed(self, scored: Scored, heats: Iterable[float], seed: int) -> Scored:
        """The best list, with its weights, that annealing reaches from this one."""
        chosen = self._on_decisions
        problem = DecisionProblem(
            literals=self._literals,
            gain=2 * (self._wins - self._cut * self._mass),
            mass=self._mass,
            cell=self._cell,
            slopes=self._slopes[chosen],
            offsets=self._offsets[chosen],
            penalty=self._constraints.penalty[chosen],
            multipliers=self._multipliers[chosen],
            longest_body=self._longest_body,
            literal_cost=_LUCK_OF_ACCURACY / self._effective_rows,
            cost_of=self._cost_of_line,
        )
        card = Annealer(problem, self._as_card(scored), seed).run(heats)
        lines = [line for line in card.lines if line.points]
        clauses = tuple(map(_as_clause, lines))
        patterns = self._patterns(clauses)
        # The half point keeps every total off the cut-off.
        start = card.start + 0.5
        margins = np.array([1 + max(start, 0), 1 + max(-start, 0), *(abs(line.points) for line in lines)])
        return self._judge(clauses, patterns, margins / self._to_margins(patterns))

    def _as_card(self, scored: Scored) -> PointsCard:
        patterns = self._patterns(scored.clauses)
        margins = scored.weights * self._to_margins(patterns) * np.where(patterns.is_for, 1, -1)
        margins *= MOST_POINTS / (np.abs(margins[PRIOR_RULES:]).max(initial=0) or MOST_POINTS)
        lines = [
            CardRule(tuple(action - _HEADS for action in body), round(margin))
            for (_, *body), margin in zip(scored.clauses, margins[PRIOR_RULES:].tolist(), strict=True)
        ]
        lines += [CardRule((), 0)] * (self.max_clauses - len(lines))
        reach = MOST_POINTS * len(lines)
        return PointsCard(lines, int(np.clip(np.floor(margins[:PRIOR_RULES].sum()), -reach, reach)))

    def _cost_of_line(self, line: CardRule, support: float) -> float:
        """One rule's part of the priors and the oddness, as a share of the accuracy."""
        priors = self._settings.priors
        clauses = (_as_clause(line),)
        if not self._least_mass <= support <= 1 - LEAST_SUPPORT:
            return 1.0
        per_literal = priors.length / self.max_clauses + 100 * _LUCK_OF_ACCURACY / self._effective_rows
        points = priors.rules + per_literal * len(line.body) + priors.signs * self._are_contrary(clauses)[0]
        return float(points + self._oddness(clauses, np.array([support]))) / 100

    def _whole_points(self, scored: Scored) -> WholePoints:
        patterns = self._patterns(scored.clauses)
        rounder = Rounder(
            judge=lambda weights: self._judge(scored.clauses, patterns, weights),
            squared_error=patterns.squared_error,
            is_for=patterns.is_for[PRIOR_RULES:],
            cut=self._cut,
            minds_decisions=self._constrains_decisions,
            minds_scores=not self._fits_margins,
            tolerance=max(0.05, min(100 / self._effective_rows, 0.3)),
        )
        return rounder.rounded(scored.weights)

    def _to_margins(self, patterns: _Patterns) -> Floats:
        """By rule, what a unit of its weight counts toward the decision. At a cut-off of 0.5 that is 1."""
        return np.where(patterns.is_for, 2 * (1 - self._cut), 2 * self._cut)

    def _find_rows(self, body: Sequence[int]) -> Flags:
        """Where all of these literals hold."""
        if len(body) == 1:
            return self._literals.holds(body[0] - _HEADS)
        return self._rows_of(body[-1:]) & self._rows_of(body[:-1])

    def _patterns(self, clauses: Clauses) -> _Patterns:
        fired_bits = np.zeros(len(self._label), np.uint32)
        for clause in reversed(clauses):
            # Shift left, and let the clause be the lowest bit.
            fired_bits += fired_bits
            fired_bits += self._rows_of(clause[1:])
        cells = self._slopes.shape[1]
        fires, mass, wins, pattern_of = scorecards.group_patterns(
            fired_bits, len(clauses), self._cell, cells, self._mass, self._wins
        )
        return _Patterns(
            fires=fires,
            is_for=np.array([True, False, *(clause[0] == _FOR for clause in clauses)]),
            mass=mass,
            wins=wins,
            pattern_of=pattern_of,
            effects=self._slopes @ mass.T,
        )

    def _fit_margins(self, patterns: _Patterns) -> tuple[Floats, float]:
        """Weights for the decisions alone, by what accepting each row is worth; and their loss."""
        worth = self._worth(np.array([[1.0], [0.0]]))
        earned = np.maximum(worth, 0)
        lost = np.maximum(-worth, 0)
        losses = patterns.mass - patterns.wins
        reward = patterns.wins @ earned[0] + losses @ earned[1]
        regret = patterns.wins @ lost[0] + losses @ lost[1]
        margins, loss = scorecards.fit_margins(patterns.fires, patterns.is_for, reward, regret, self._ridge)
        return margins / self._to_margins(patterns), loss

    def _fit_scores(self, patterns: _Patterns) -> tuple[Floats, float]:
        """Weights for the label, shifted by what accepting a row costs the constraints; and their loss."""
        chosen = self._on_scores
        mass = patterns.mass.sum(axis=1)
        target = (patterns.wins.sum(axis=1) - self._multipliers @ patterns.effects / 2) / mass
        stiffness = _STIFFNESS * self._constraints.penalty[chosen]
        effects = patterns.effects[chosen]
        weights = scorecards.fit_weights(
            patterns.fires, patterns.is_for, mass, target, effects, self._offsets[chosen], stiffness
        )
        if not self._constrains_decisions:
            # The reward is then smooth already.
            return weights, 0.0
        scores = patterns.scores(weights)
        return weights, float(mass @ (scores * (scores - 2 * target)))

    def _sweep(self, patterns: _Patterns, weights: Floats) -> None:
        """Tune `weights`, in place, for accuracy less the penalties on decisions."""
        chosen = self._on_decisions
        margins = weights * self._to_margins(patterns)
        scorecards.sweep_weights(
            margins,
            patterns.fires,
            patterns.is_for,
            gain=2 * (patterns.wins - self._cut * patterns.mass).sum(axis=1),
            effects=patterns.effects[chosen],
            offsets=self._offsets[chosen],
            penalty=self._constraints.penalty[chosen],
            least_gain=_LUCK_OF_ACCURACY / self._effective_rows,
        )
        weights[:] = margins / self._to_margins(patterns)

    def _worth(self, label: Floats) -> Floats:
        """What accepting a row earns, by cell: 2·(label - cut-off) - Σ_k μ_k·slope_k."""
        return np.asarray(2 * (label - self._cut) - self._multipliers @ self._slopes)

    def _infer(self, patterns: _Patterns, weights: Floats) -> Floats:
        """The score of each pattern in each cell. Joint inference takes a decision for its score."""
        scores = patterns.scores(weights)
        chosen = self._by_inference
        if not chosen.any():
            return np.broadcast_to(scores[:, None], patterns.mass.shape)
        ceiling = np.where(self._constraints.is_required, 1e6, self._constraints.penalty)[chosen]
        fired_weight = patterns.fires @ weights / weights[:PRIOR_RULES].sum()
        return scorecards.joint_scores(
            scores, fired_weight, patterns.mass, self._slopes[chosen], self._offsets[chosen], ceiling
        )

    def _judge(
        self, clauses: Clauses, patterns: _Patterns, weights: Floats, fit: float | None = None
    ) -> Scored:
        """The reward: 100·(fit - penalties), less what the priors charge."""
        constraints = self._constraints
        scores = self._infer(patterns, weights)
        decisions = self._settings.cut.accepts(scores, patterns.mass)
        if fit is None:
            fit = self._goodness_of_fit(patterns, scores, decisions)

        decision_totals = self._slopes @ (patterns.mass * decisions).sum(axis=0)
        score_totals = self._slopes @ (patterns.mass * scores).sum(axis=0)
        totals = np.where(self._on_decisions, decision_totals, score_totals)
        excess = np.maximum(totals + self._offsets, 0) * ~self._by_inference
        nonlinear_penalty = nonlinear_excess = 0.0
        if constraints.nonlinear:
            of_rows = patterns.pattern_of, self._cell
            nonlinear_penalty, nonlinear_excess = constraints.nonlinear_cost(
                scores[of_rows], decisions[of_rows]
            )

        points = 100 * (fit - constraints.penalty @ excess - nonlinear_penalty)
        return Scored(
            clauses=clauses,
            weights=weights,
            reward=float(
                points - self._prior_cost(clauses, weights) - self._oddness(clauses, patterns.supports)
            ),
            excess=float(excess @ constraints.is_required) + nonlinear_excess,
        )

    def _goodness_of_fit(self, patterns: _Patterns, scores: Floats, decisions: Flags) -> float:
        """R² for a graded label; accuracy where decisions are constrained; else AUC less squared error."""
        mass = patterns.mass
        wins = patterns.wins
        squared_error = float((mass * scores**2 - 2 * wins * scores).sum() + self._label_square)
        if not self._is_binary:
            return 1 - squared_error / float(self._label_square - self._wins.sum() ** 2)
        if self._constrains_decisions:
            # At a cut-off of 0.5 this is the accuracy.
            return float(1 - wins.sum() + 2 * (decisions * (wins - self._cut * mass)).sum())
        # Each pattern and cell counts twice: as its true rows, and as its false ones.
        is_true = np.arange(2 * scores.size) < scores.size
        auc = area_under_roc(np.tile(scores.ravel(), 2), is_true, np.append(wins, mass - wins))
        return (auc or 0.5) - squared_error

    def _log_likelihood(self, patterns: _Patterns) -> float:
        squares = np.bincount(patterns.pattern_of, self._wins * self._label, len(patterns.fires)).astype(
            float
        )
        shares = patterns.mass.sum(axis=1)
        return highest_log_likelihood(
            patterns.fires, patterns.is_for, shares, patterns.wins.sum(axis=1), squares
        )

    def _oddness(self, clauses: Clauses, supports: Floats) -> float:
        """What the rules cost that a person would find hard to accept."""
        literals = self._literals
        cost = _SMALL_COST * np.count_nonzero(supports < _SMALL_SHARE)
        for first, second in (pair for clause in clauses for pair in combinations(clause[1:], 2)):
            if self.topics[first] == self.topics[second] and not literals.tests_categories(first - _HEADS):
                band = self._bin_mass @ (literals.bins[first - _HEADS] & literals.bins[second - _HEADS])
                cost += _NARROW_COST * (band < _NARROW_SHARE)
        return float(cost)

    def _are_contrary(self, clauses: Clauses) -> list[bool]:
        """For each clause, whether it goes against an `expect`."""
        return [
            any(self._signs[action - _HEADS] == -_HEAD_SIGNS[head] for action in body)
            for head, *body in clauses
        ]

    def _contrary_cost(self, clauses: Clauses, weights: Floats) -> float:
        return self._settings.priors.cost_of_signs(weights[PRIOR_RULES:], self._are_contrary(clauses))

    def _prior_cost(self, clauses: Clauses, weights: Floats) -> float:
        rows = self._effective_rows
        if self._constrains_decisions:
            rows = rows / _LUCK_OF_ACCURACY
        return self._settings.priors.cost(clauses, rows) + self._contrary_cost(clauses, weights)

    def _find_errors(self, base: Scored) -> tuple[NDArray[np.float32], Floats]:
        """The `scorecards.error_channels` of each row under this list, and their sums by literal."""
        patterns = self._patterns(base.clauses)
        # By label (0 and 1), pattern and cell, as are the errors.
        worths = self._worth(np.array([0.0, 1.0])[:, None, None])
        if self._fits_margins:
            margins = base.weights * self._to_margins(patterns)
            minus_margins = patterns.fires @ np.where(patterns.is_for, -margins, margins)
            scores = np.broadcast_to(1 / (1 + np.exp(minus_margins))[:, None], patterns.mass.shape)
            errors = np.maximum(worths, 0) - np.abs(worths) * scores
            threshold = 0.5
        else:
            scores = self._infer(patterns, base.weights)
            errors = worths / 2 + self._cut - scores
            threshold = self._cut
        nearness = np.exp(-np.abs(scores - threshold) / _NEAR)
        emphasis = np.array([np.ones_like(nearness), nearness / (nearness * patterns.mass).sum()])
        total_errors = errors[0] * (patterns.mass - patterns.wins) + errors[1] * patterns.wins
        means = (emphasis * total_errors).sum(axis=(1, 2))
        channels = scorecards.error_channels(
            patterns.pattern_of, self._cell, self._mass, self._label, errors, emphasis, means
        )
        return channels, self._bins @ self._histograms(np.arange(len(channels)), channels)

    def _histograms(self, rows: Indices, channels: NDArray[np.float32]) -> Floats:
        return scorecards.histograms(self._literals.codes, rows, channels, self._bins.shape[1])


def _cells(constraints: Constraints, mass: Floats) -> tuple[Indices, Floats]:
    """Each row's cell; and by constraint and cell, what a unit of accepted mass adds."""
    per_mass = constraints.matrix.tocsc() / mass
    cell = numbered(fingerprints(per_mass).round(7))
    if cell.max() >= _MOST_CELLS:
        raise error(f"the learner takes requirements on up to {_MOST_CELLS:,} kinds of row")
    _, first_rows = np.unique(cell, return_index=True)
    return cell, np.ascontiguousarray(per_mass.tocsc()[:, first_rows].toarray())


def _as_clause(line: CardRule) -> Clause:
    return int(line.points < 0), *(literal + _HEADS for literal in line.body)


def _head_options(heads: Indices, literal_gains: Floats) -> Options:
    """The heads, each with the gain of its best first literal."""
    if not len(literal_gains):
        return Options.none()
    best = [(_HEAD_SIGNS[head] * literal_gains).max(axis=0, initial=0) for head in heads]
    return replace(Options.of_heads(np.array(best)), actions=heads)


def _gains(sums: Floats) -> Floats:
    """The root of the squared error, in points, that shifting these rows against the rest would remove."""
    mass = sums[..., 0::2]
    errors = sums[..., 1::2]
    return 10 * errors / np.sqrt(np.maximum(mass * (1 - mass), 0) + 1e-4)


def _smoothed_label(literals: Literals, label: Floats, mass: Floats) -> Floats:
    """The label, mixed with its chance by a strongly penalised logistic regression on all the literals.

    On few rows, the best of many literals is mostly the luckiest. A smoother label leaves less to luck.
    """
    from sklearn.linear_model import LogisticRegression

    if len(np.unique(label)) < 2:
        return label
    holds = np.column_stack([literals.holds(literal) for literal in range(len(literals.formulas))]).astype(
        np.float32
    )
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(C=_INVERSE_RIDGE).fit(holds, label, mass * len(mass))
    return np.asarray(
        _SHARE_OF_ESTIMATE * model.predict_proba(holds)[:, 1] + (1 - _SHARE_OF_ESTIMATE) * label
    )
