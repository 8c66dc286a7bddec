"""Learns rules over relations, in rounds.

Each round searches for clauses that explain the errors of the list so far. Only its few finalists are
grounded and solved, and the policy's lines choose among the lists that they make.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, zip_longest

import numpy as np
import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.evaluation.constraint_generation import ConstraintGenerator
from fairlogic.hlmrf.truth import Truth
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.schema import column_key
from fairlogic.learning.clauses.search import ClauseSearch
from fairlogic.learning.relations.rule_lists import Clauses, RuleLists, Scored
from fairlogic.learning.relations.vocabulary import Vocabulary, mirrored
from fairlogic.learning.settings import FEWEST_TO_SPLIT, FRONTIER_STEPS, GENERATION_ROUNDS, Settings
from fairlogic.learning.steering import DECISIONS, MARGINS, SCORES, Constraints, unsteered
from fairlogic.learning.validation import Candidate, Learned, Validator, unless_opposed, validation_figures
from fairlogic.runtime.context import RunContext
from fairlogic.runtime.interrupts import STOP_REQUEST

_HELD_OUT_EVERY = 4
_USUAL_LISTS = 200
# The clauses that a round may score for each list of the budget, and the fewest.
_CLAUSES_PER_LIST = 200
_FEWEST_CLAUSES = 5000
# The search ends after so many rounds in a row that bring nothing, and is expected to take so many in all.
_PATIENCE = 3
_USUAL_ROUNDS = 6
# For each head: the clauses that are solved, and the most that are tried until so many ground.
_FINALISTS = 4
_TRIED_FINALISTS = 12
_TRIED_PER_MARGIN = 3
_MOST_DAMPINGS = 8
_MORE_WEIGHT_STEPS = 20
_LAST_WEIGHT_STEPS = 100


class RelationalLearner:
    """The search of one program. A quarter of the truth of `score` is held out for the figures."""

    def __init__(
        self, validator: Validator, settings: Settings, truth: Truth, generator: ConstraintGenerator
    ) -> None:
        loaded = validator.loaded
        self._validator = validator
        self._settings = settings
        self._generator = generator
        self._context = loaded.context
        self._rng = np.random.default_rng(loaded.context.seed)
        self._variable_of = loaded.require_rules().variable_of
        scored = np.flatnonzero(np.isin(truth.variables, self._variable_of))
        # In order of the label, so that every n-th row has the same share of each class.
        scored = scored[np.lexsort((self._rng.random(len(scored)), truth.values[scored]))]
        self._is_split = len(scored) >= FEWEST_TO_SPLIT
        held = np.sort(scored[::_HELD_OUT_EVERY] if self._is_split else scored)
        self._judged = truth.only(held)
        self._seen = (
            truth.only(np.setdiff1d(np.arange(len(truth.variables)), held)) if self._is_split else truth
        )
        self._base_rate = float(truth.values[scored].mean())

        parts = [*(part for line in loaded.lines for part in line.parts), loaded.formula(sx.Name("decision"))]
        self._rows = loaded.with_atoms(parts).rows
        self._strategy = validator.strategy(self._rows)
        self._vocabulary = vocabulary = Vocabulary(loaded, loaded.lines, settings)
        # Each predicate with targets spends a rule on its prior.
        self._most_clauses = settings.max_rules - len(vocabulary.open)
        if self._most_clauses < 0:
            raise error("each predicate with targets needs a rule as its prior", hint="raise --max-rules")
        self._searches = {
            own: ClauseSearch(vocabulary.facts, own.grammar, settings.method, settings.workers, self._rng)
            for own in vocabulary.conclusions
        }
        self._lists = self._new_lists()
        self._most_lists = _USUAL_LISTS if settings.evaluations is None else settings.evaluations
        self._tried: dict[frozenset[st.Rule], Scored] = {}

    def _new_lists(self) -> RuleLists:
        loaded = self._validator.loaded
        constraints = Constraints.of(self._generator.lines, self._without_held_out(), self._strategy)
        heads = list(map(self._vocabulary.head, self._vocabulary.open))
        return RuleLists(loaded, heads, self._seen, self._strategy, constraints, self._settings)

    def _without_held_out(self) -> Rows:
        """The rows, in which a line on `label` cannot show the search what is held out."""
        rows = self._rows
        atom = self._validator.loaded.vocabulary.special_names.row_atom
        truth = atom and replace(atom, truth=True)
        if truth is None or not self._is_split or (key := column_key(truth)) not in rows.table.derived:
            return rows
        positions = np.flatnonzero(np.isin(self._variable_of, self._judged.variables))
        return rows.with_values({truth: rows.table.derived[key or ""].clone().scatter(positions, None)})

    def learned(self, with_frontier: bool) -> Learned:
        """The first of the best lists that passes, or else the nearest."""
        # Judging the best lists takes time too.
        context = self._context.within(0.85 * self._context.seconds_left)
        best = self._searched(self._scored(()), context)
        for _ in range(GENERATION_ROUNDS if self._generator.is_needed else 0):
            rules = [rule for rule, _ in self._lists.rules(best)]
            if not self._generator.add_violators(self._validator.scored(rules, self._rows)):
                break
            self._lists = self._new_lists()
            self._lists.go_on_from(best)
            self._tried.clear()
            best = self._searched(self._pruned(self._scored(best.clauses), context), context)

        self._context.progress("judging the best rule lists")
        candidates: list[Candidate] = []
        for scored in self._finalists(best):
            candidates += unless_opposed(partial(self._validated, scored))
            if any(candidate.verdict == "pass" for candidate in candidates):
                break
        return Learned(
            chosen=min(candidates, key=lambda candidate: candidate.preference),
            tried=len(candidates),
            evaluated=len(self._tried) - 1,
            clauses=sum(search.evaluated for search in self._searches.values()),
            reward=self._reward(best),
            is_binary=self._judged.is_binary,
            is_held_out=self._is_split,
            frontier=list(self._frontier()) if with_frontier else [],
            warnings=list(unsteered(self._generator.lines, self._strategy)),
        )

    def _reward(self, scored: Scored) -> float:
        return self._lists.reward(scored, MARGINS[0])

    def _scored(self, clauses: Clauses) -> Scored:
        key = frozenset(clauses)
        if key not in self._tried:
            self._tried[key] = self._damped(self._lists.scored(clauses))
            self._context.progress(f"searching: {len(self._tried) - 1:,} rule lists")
        return self._tried[key]

    def _damped(self, scored: Scored) -> Scored:
        """The list with heavier priors, as far as that pays by shrinking a gap in the scores."""
        options = [scored]
        while SCORES in self._lists.steering.output and self._reward(options[-1]) < options[-1].merit:
            if len(options) > _MOST_DAMPINGS or not scored.clauses:
                break
            options.append(self._lists.with_heavier_priors(options[-1]))
        return max(options, key=self._reward)

    def _goes_on(self, context: RunContext) -> bool:
        return len(self._tried) <= self._most_lists and context.seconds_left > 0 and not STOP_REQUEST.is_set()

    def _searched(self, best: Scored, context: RunContext) -> Scored:
        idle = rounds = 0
        # The clauses that fit well but break a line. Their part of the errors is not searched again.
        barred: Clauses = ()
        while idle < _PATIENCE and self._most_clauses and self._goes_on(context):
            before = best
            share = 1 / max(_USUAL_ROUNDS - rounds, _PATIENCE - idle)
            explained = self._scored(tuple(dict.fromkeys([*best.clauses, *barred])))
            clauses = self._proposed(explained, context.within(0.8 * share * context.seconds_left))
            longer = [self._scored((*best.clauses, own)) for own in clauses if self._goes_on(context)]
            best = self._best_of(best, longer, context)
            fittest = max(longer, key=lambda scored: scored.merit, default=best)
            is_barred = best is before and max(best.merit, self._reward(fittest)) < fittest.merit
            barred += tuple(own for own in fittest.clauses if is_barred and own not in best.clauses)
            idle = idle + (not is_barred) if best is before else 0
            rounds += 1
        return best

    def _proposed(self, base: Scored, context: RunContext) -> list[st.Rule]:
        """The mirrors of this list's clauses, and those that explain its errors best and beyond luck."""
        vocabulary = self._vocabulary
        vocabulary.suppose(base.alone)
        examples = {
            own: vocabulary.examples(own, self._seen, base.alone, self._rng) for own in self._searches
        }
        # Rules mostly describe the rarer class, and those for `score` count most.
        efforts = {
            own: (1 + own.is_score) * (3 if own.is_negated == (self._base_rate > 0.6) else 1)
            for own in self._searches
        }
        budget = max(_CLAUSES_PER_LIST * self._most_lists, _FEWEST_CLAUSES) / sum(efforts.values())
        proposed = []
        for conclusion, search in self._searches.items():
            own_time = context.within(context.seconds_left * efforts[conclusion] / sum(efforts.values()))
            effort = efforts.pop(conclusion)
            if own := examples[conclusion]:
                finalists = search.finalists(own, effort * budget, own_time, _TRIED_FINALISTS)
                clauses = (vocabulary.rule(conclusion, one.body) for one in finalists if one.evidence > 0)
                proposed.append(list(islice(self._that_ground(clauses), _FINALISTS)))
        # Each head's best comes before any second best.
        ordered = filter(None, chain.from_iterable(zip_longest(*proposed)))
        rules = chain(self._that_ground(map(mirrored, base.clauses)), ordered)
        return [rule for rule in dict.fromkeys(rules) if rule not in base.clauses]

    def _that_ground(self, rules: Iterable[st.Rule]) -> Iterator[st.Rule]:
        """Each rule that can be grounded, as it is or with a guard."""
        for rule in rules:
            yield from islice(filter(self._lists.ground, [rule, *self._vocabulary.guarded(rule)]), 1)

    def _best_of(self, base: Scored, longer: list[Scored], context: RunContext) -> Scored:
        """The best of these longer lists, if it is better, less any clause that it does not need."""
        if not longer:
            return base
        best = max(longer, key=self._reward)
        self._lists.go_on_from(best)
        # Or the next clause would win by making up for these weights.
        best = max(best, self._damped(self._lists.scored(best.clauses, _MORE_WEIGHT_STEPS)), key=self._reward)
        self._tried[frozenset(best.clauses)] = best
        self._lists.go_on_from(best)
        best = self._pruned(best, context)
        if len(best.clauses) > self._most_clauses or self._reward(best) <= self._reward(base):
            best = base
        self._lists.go_on_from(best)
        return best

    def _pruned(self, scored: Scored, context: RunContext) -> Scored:
        """Drop clauses while there are too many, or while that does not lower the reward."""
        while len(scored.clauses) > min(1, self._most_clauses) and self._goes_on(context):
            shorter = self._without_weakest(scored)
            if self._reward(shorter) < self._reward(scored) and len(scored.clauses) <= self._most_clauses:
                break
            scored = shorter
        return scored

    def _without_weakest(self, scored: Scored) -> Scored:
        shorter = (tuple(own for own in scored.clauses if own != gone) for gone in scored.clauses)
        return max(map(self._scored, shorter), key=self._reward)

    def _short_enough(self) -> list[Scored]:
        return [scored for scored in self._tried.values() if len(scored.clauses) <= self._most_clauses]

    def _finalists(self, best: Scored) -> Iterator[Scored]:
        """The best list, with its weights learned in full; the best for each margin; then shorter ones."""
        yield max(self._lists.scored(best.clauses, _LAST_WEIGHT_STEPS), best, key=self._reward)
        others: dict[Scored, None] = {}
        for margin in MARGINS:
            ranked = sorted(self._short_enough(), key=lambda own: -self._lists.reward(own, margin))
            others |= dict.fromkeys(ranked[:_TRIED_PER_MARGIN])
        yield from others
        while best.clauses:
            best = self._without_weakest(best)
            yield best

    def _validated(self, scored: Scored) -> Candidate:
        """Related rows are decided together, so the lines are judged on all of them."""
        validator = self._validator
        rules = self._lists.rules(scored)
        judged, values = validator.run([rule for rule, _ in rules], validator.loaded.rows)
        scores = values[self._variable_of]
        outputs = np.array([self._strategy.decisions(self._rows, scores), scores])
        approved = np.zeros(len(values), bool)
        approved[self._variable_of] = self._strategy.own_decisions(self._rows, outputs)
        truth = self._judged
        is_constant = truth.is_binary and len(np.unique(approved[self._variable_of])) == 1
        rows = self._rows.with_values({sx.SCORE: pl.Series(scores)})
        is_steady = not (np.ptp(scores) or np.ptp(outputs[DECISIONS]))
        roomy = (
            validator.steady_for_a_constant if is_steady else self._lists.steering.roomy_in_scores(outputs)
        )
        findings = validator.with_room(judged.findings, rows, roomy)
        return Candidate(
            rules=rules,
            findings=findings,
            figures=validation_figures(values[truth.variables], approved[truth.variables], truth),
            rows=len(truth.variables),
            converged=judged.converged,
            is_constant=is_constant,
            doubts=judged.doubts,
        )

    def _frontier(self) -> Iterator[Candidate]:
        """The best of the lists that were tried, as the bounds are eased to where the fittest meets them."""
        steering = self._lists.steering
        tried = self._short_enough()
        fittest = max(tried, key=lambda scored: scored.merit)
        furthest = steering.excess(steering.totals(self._lists.outputs(fittest))).max(initial=0)
        eased = (
            max(tried, key=lambda scored: self._lists.reward(scored, 0.0, step * furthest))
            for step in FRONTIER_STEPS
        )
        for scored in dict.fromkeys(eased):
            yield from unless_opposed(partial(self._validated, scored))
