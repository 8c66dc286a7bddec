"""Scores a list of relational rules in full: grounding, a few steps of weight learning, and ADMM."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import sparse

from fairlogic.hlmrf.grounding import Grounding
from fairlogic.hlmrf.problem import AT_MOST, LINEAR, Problem, Solution, SolverOptions, joined
from fairlogic.hlmrf.relational_grounding import ground_relations
from fairlogic.hlmrf.solving import solve
from fairlogic.hlmrf.truth import Truth
from fairlogic.hlmrf.weight_learning import learn_weights
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.relational_rules import lower_relational_rules
from fairlogic.learning.relations.likelihood import log_likelihood_of_state
from fairlogic.learning.relations.vocabulary import mirrored
from fairlogic.learning.settings import Settings
from fairlogic.learning.steering import Constraints
from fairlogic.learning.strategy import Strategy
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.accuracy import area_under_roc
from fairlogic.runtime.arrays import Floats

_GROUNDINGS_PER_TARGET = 12
_LEAST_GROUNDING_LIMIT = 200_000
_WEIGHT_STEPS = 8
_FIRST_WEIGHT = 3.0
# A negation is charged as this much of a literal, so that of two equal forms the plain one wins.
_NEGATION = 0.3
_OPTIONS = SolverOptions(gap=1e-5, drift=1.0, feasibility=1e-4, polish=False, iterations=1000)

Clauses = tuple[st.Rule, ...]


@dataclass(frozen=True, eq=False)
class Scored:
    """Clauses with their learned weights, which follow those of the fixed rules, and the values inferred."""

    clauses: Clauses
    weights: Floats
    values: Floats
    # The values of the rules alone, without the lines that `infer` enforces.
    alone: Floats
    # The fit less what the priors charge, in percentage points.
    merit: float


class RuleLists:
    """The lists for one program. Each clause is grounded once.

    Each predicate with targets has a prior. It is learned as two rules, toward 1 and toward 0.
    """

    def __init__(
        self,
        loaded: LoadedPolicy,
        heads: Sequence[sx.Call],
        truth: Truth,
        strategy: Strategy,
        constraints: Constraints,
        settings: Settings,
    ) -> None:
        assert loaded.relations is not None
        self._program = loaded.program
        self._relations = relations = loaded.relations
        self._rows = loaded.require_rules().variable_of
        self._heads = heads
        self._truth = truth
        self._strategy = strategy
        self._settings = settings
        self.steering, self._enforced = constraints.parted(settings.joint)

        priors = [
            st.Rule(sx.compare(head, "=", sx.number(end)), sx.number(1), squared=True)
            for head in heads
            for end in (1, 0)
        ]
        self._fixed = [*priors, *(rule for rule in loaded.program.all(st.Rule) if not rule.weight)]
        self._base = self._ground_rules(self._fixed, SolverOptions.ground_rules)
        self.ground = lru_cache(200)(self._ground_clause)
        # By clause, or by the position of a fixed rule.
        self._last_weights: dict[st.Rule | int, float] = {}
        for place, head in enumerate(heads):
            targets = relations.by_name[head.function].targets["target"].to_numpy()
            known = truth.values[np.isin(truth.variables, targets)]
            rate = float(np.clip(known.sum() / max(1, len(known)), 0.01, 0.99))
            self._last_weights |= {2 * place: rate, 2 * place + 1: 1 - rate}

    def scored(self, clauses: Clauses, steps: int = _WEIGHT_STEPS) -> Scored:
        """Learn the weights of these clauses, from those that they had last, and infer."""
        grounding = self._grounding(clauses)
        keys: list[st.Rule | int] = [*range(len(self._fixed)), *clauses]
        # A mirror starts as heavy as its twin.
        twins: dict[st.Rule | int, float] = {
            mirrored(own): self._last_weights[own] for own in clauses if own in self._last_weights
        }
        start = np.array([self._last_weights.get(key) or twins.get(key, _FIRST_WEIGHT) for key in keys])
        learned = learn_weights(grounding, start, self._truth, "loss", _OPTIONS, steps if clauses else 1)
        return self._solved(clauses, learned.weights, learned.solution)

    def with_heavier_priors(self, scored: Scored) -> Scored:
        """The same list, whose clauses move the scores less."""
        weights = scored.weights.copy()
        weights[: 2 * len(self._heads)] *= 2
        return self._solved(scored.clauses, weights, None)

    def _solved(self, clauses: Clauses, weights: Floats, start: Solution | None) -> Scored:
        problem = self._grounding(clauses).weighted(weights)
        values = alone = solve(problem, _OPTIONS, start).values
        if self._enforced.blocks:
            values = solve(joined([problem, self._enforcement()], problem.variables), _OPTIONS).values
        merit = 100 * self._fit(problem, values) - self._cost(clauses)
        return Scored(clauses, weights, values, alone, merit)

    def go_on_from(self, scored: Scored) -> None:
        """Let the next lists start from this one's weights."""
        relative = (scored.weights / scored.weights[:2].sum()).clip(0.003, 300)
        self._last_weights |= zip([*range(len(self._fixed)), *scored.clauses], relative.tolist(), strict=True)

    def outputs(self, scored: Scored) -> Floats:
        """The pair of outputs of the rows."""
        scores = scored.values[self._rows]
        decisions = np.where(self._strategy.is_free, scores >= self._strategy.cuts, self._strategy.fixed[0])
        return np.array([decisions, scores])

    def reward(self, scored: Scored, margin: float, loosening: float = 0.0) -> float:
        """The merit, less the penalties for the lines that the rules must meet with this margin."""
        steering = self.steering
        outputs = self.outputs(scored)
        excess = steering.excess(steering.totals(outputs)) + steering.tightening(outputs, margin) - loosening
        return scored.merit - 100 * float(steering.penalty @ np.maximum(excess, 0))

    def rules(self, scored: Scored) -> list[tuple[st.Rule, int]]:
        """The priors and the clauses, scaled so that the heaviest has 10, each with its groundings."""
        counts = self._grounding(scored.clauses).counts()
        halves = scored.weights[: 2 * len(self._heads)].reshape(-1, 2)
        listed = [
            (
                st.Rule(sx.compare(head, "=", sx.number(round(up / (up + down), 3))), squared=True),
                up + down,
                size,
            )
            for head, (up, down), size in zip(self._heads, halves.tolist(), counts[::2], strict=False)
        ]
        first = len(self._fixed)
        listed += zip(scored.clauses, scored.weights[first:].tolist(), counts[first:], strict=True)
        heaviest = max(weight for _, weight, _ in listed)
        return [
            (replace(rule, weight=sx.number(float(f"{10 * weight / heaviest:.3g}"))), size)
            for rule, weight, size in listed
        ]

    def _fit(self, problem: Problem, values: Floats) -> float:
        """AUC less the squared error; R² for a graded truth; or the likelihood."""
        truth = self._truth
        is_row = np.isin(truth.variables, self._rows)
        labels = truth.values[is_row]
        if self._settings.by_likelihood:
            state = values.copy()
            state[truth.variables] = truth.values
            return log_likelihood_of_state(problem, state, truth.variables)
        if np.isin(labels, (0, 1)).all():
            scores = values[truth.variables[is_row]].round(4)
            return (area_under_roc(scores, labels == 1) or 0.5) - truth.error(values)
        return 1 - truth.error(values) / float(truth.values.var())

    def _cost(self, clauses: Clauses) -> float:
        """What the priors charge, and one row's worth for each literal, which it could win by chance."""
        kinds = Counter(type(part) for rule in clauses for part in sx.walk(rule))
        literals = kinds[sx.Call] - len(clauses) + _NEGATION * kinds[sx.Not]
        rows = np.isin(self._truth.variables, self._rows).sum()
        per_literal = 100 * self._settings.literal_cost + min(1.0, 100 / rows)
        return float(per_literal * literals + self._settings.priors.rules * len(clauses))

    def _enforcement(self) -> Problem:
        """The lines that `infer` enforces, as terms. A decision is taken for its score."""
        enforced = self._enforced
        count = len(self._rows)
        shape = (count, self._relations.target_count)
        matrix = enforced.sums @ sparse.csr_array((np.ones(count), self._rows, np.arange(count + 1)), shape)
        offsets = enforced.excess(np.zeros(matrix.shape[0]))
        hard = np.flatnonzero(enforced.is_required)
        soft = np.flatnonzero(~enforced.is_required)
        parts = [
            Problem.of(matrix[hard], offsets[hard], 0.0, AT_MOST, 0),
            Problem.of(matrix[soft], offsets[soft], enforced.penalty[soft] * count, LINEAR, 0),
        ]
        return joined(parts, shape[1])

    def _ground_rules(self, rules: Sequence[st.Rule], limit: int) -> Grounding:
        program = replace(self._program, statements=(*self._program.all(st.Predicate), *rules))
        return ground_relations(
            lower_relational_rules(program), self._relations, SolverOptions(ground_rules=limit)
        )

    def _ground_clause(self, clause: st.Rule) -> Grounding | None:
        """The grounding of one clause, or None if it is too large or never grounds."""
        relations = self._relations
        sizes = [relation.atoms.height for relation in relations.by_name.values()]
        limit = max([_GROUNDINGS_PER_TARGET * relations.target_count, _LEAST_GROUNDING_LIMIT, *sizes])
        try:
            grounding = self._ground_rules([clause], limit)
        except InputError:
            return None
        return grounding if grounding.unit.size else None

    def _grounding(self, clauses: Clauses) -> Grounding:
        parts = [self._base.unit]
        for origin, clause in enumerate(clauses, len(self._fixed)):
            if ground := self.ground(clause):
                parts.append(replace(ground.unit, origin=np.full(ground.unit.size, origin, np.int32)))
        return Grounding.of([*self._fixed, *clauses], parts, self._base.unit.variables)
