"""Judges a policy's lines under planted harm, and finds the least harm that fails one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

from fairlogic.data.rows import Rows, RowSet
from fairlogic.evaluation.requirements import as_judged
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.language.schema import column_keys
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting.lines import settled
from fairlogic.measures.outcomes import Outcomes
from fairlogic.protection import planting
from fairlogic.protection.outcome import Outcome, outcome_of
from fairlogic.protection.planting import AMOUNT, DECIDED, DECISION, TAKEN, Counts, Harm
from fairlogic.protection.stakes import Stake, Victims, amounts_of, differing
from fairlogic.results.protection import Protection

# Where a line could fail for some harm and not for more, so many amounts are tried in between.
_SCANNED = 16


@dataclass(frozen=True, eq=False)
class Trial:
    """Some `lines` of a policy, against harm to a `stake`, which may be another policy's.

    `rows` have their outputs. The harm is spread evenly over the values of the columns in `order`.
    """

    loaded: LoadedPolicy
    lines: Sequence[Line]
    rows: RowSet
    stake: Stake
    order: Sequence[str]
    _protections: dict[Victims, Protection | None] = field(default_factory=dict, init=False)

    def protection(self, victims: Victims) -> Protection | None:
        """The least harm to this group that fails a line. None if it has nothing to lose."""
        if victims not in self._protections:
            self._protections[victims] = self._searched(victims)
        return self._protections[victims]

    def notices(self, victims: Victims, share: float) -> bool:
        """Whether it is plain, with no search, that this much harm and any more fails a line."""
        harm = self._harm(victims)
        step = math.floor(share * harm.steps + 1e-6)
        if not harm.steps or self._may_let_go or harm.share(step) > share:
            return False
        return all(self._outcome(harm.rows(own)).failed for own in (step, harm.steps))

    # The search

    def _searched(self, victims: Victims) -> Protection | None:
        harm = self._harm(victims)
        if not harm.steps:
            return None
        whole = harm.steps if self.stake.is_decision else None
        if self._unharmed.failed:
            return Protection(
                victims.spelling, victims.people, whole, 0.0, self._unharmed.failed[0].statement
            )
        outcomes = {0: self._unharmed, harm.steps: (worst := self._outcome(harm.rows(harm.steps)))}
        if self._may_let_go or not worst.is_settled:
            between = {harm.steps * part // _SCANNED for part in range(1, _SCANNED)} | {harm.steps - 1}
            outcomes |= {step: self._outcome(harm.rows(step)) for step in between - {0}}
        if not any(own.failed for own in outcomes.values()):
            return Protection(victims.spelling, victims.people, whole)
        step, line = self._first_failure(harm, dict(outcomes))
        again = max((later for later, own in outcomes.items() if later > step and own.is_pass), default=None)
        # With the last few decisions, rounding alone can fail a line and pass it again.
        escape = harm.share(again) if again and (self._may_let_go or again == harm.steps) else None
        return Protection(victims.spelling, victims.people, whole, harm.share(step), line.statement, escape)

    def _first_failure(self, harm: Harm, outcomes: dict[int, Outcome]) -> tuple[int, Line]:
        """The secant method, with bisection where that is slow. Some of the `outcomes` must fail."""
        suspects = [line for line in self._lines if any(line in own.failed for own in outcomes.values())]
        widths: list[int] = []
        while True:
            high = min(step for step, own in outcomes.items() if own.failed)
            low = max(step for step in outcomes if step < high)
            if high - low == 1:
                return high, outcomes[high].failed[0]
            widths.append(high - low)
            is_slow = len(widths) > 3 and widths[-1] > widths[-4] / 2
            crossing = 1 / 2 if is_slow else _crossing(outcomes[low], outcomes[high])
            step = min(high - 1, low + math.floor(crossing * (high - low)) + 1)
            outcomes[step] = self._outcome(harm.rows(step), suspects)

    @cached_property
    def _may_let_go(self) -> bool:
        """Whether harm can change which groups an `if` or an `unless` leaves unjudged."""
        conditions = (own for line in self._lines for own in (line.condition, line.excuse) if own)
        changed = {DECIDED.name, AMOUNT.name, *column_keys(self.stake.value)}
        return any(not changed.isdisjoint(column_keys(own)) for own in conditions)

    # Judging

    @cached_property
    def _unharmed(self) -> Outcome:
        return self._outcome(self._counts.rows())

    def _outcome(self, rows: Rows, only: Sequence[Line] = ()) -> Outcome:
        return outcome_of(only or self._lines, rows, self.loaded, self._outcomes)

    # Planting

    @cached_property
    def _replaced(self) -> sx.Expr:
        """What harm changes in the lines: the stake, or this policy's own wording of it.

        Any other decision or amount follows from its own columns.
        """
        stake, loaded = self.stake, self.loaded
        wordings = [loaded.decision]
        if not stake.is_decision:
            is_read = any(stake.value in sx.walk(part) for line in self.lines for part in line.parts)
            wordings = [] if is_read else [own.value for own in amounts_of(loaded, self.lines)]
        for wording in filter(None, wordings):
            if wording != stake.value and set(column_keys(wording)) == set(column_keys(stake.value)):
                own, other = (settled(value, self.rows) for value in (wording, stake.value))
                if not self.rows.count(differing(own, other)):
                    return wording
        return stake.value

    def _stand_in(self, node: sx.Node) -> sx.Node | None:
        replaced = self._replaced
        if isinstance(node, sx.DependsOn):
            return node
        if node == replaced:
            return DECISION if self.stake.is_decision else AMOUNT
        # In `decision & label`, a decision such as `a & b` has no node of its own.
        if isinstance(replaced, sx.And | sx.Or) and isinstance(node, type(replaced)):
            rest = [part for part in sx.operands(node) if part not in replaced.operands]
            if set(replaced.operands) <= set(sx.operands(node)):
                return type(replaced)((DECISION, *(sx.rewrite(part, self._stand_in) for part in rest)))
        return None

    @cached_property
    def _lines(self) -> list[Line]:
        return [line.rewritten(self._stand_in) for line in as_judged(self.lines, self.loaded)]

    @cached_property
    def _outcomes(self) -> Outcomes:
        outcomes = self.loaded.outcomes
        names = {sx.rewrite(node, self._stand_in): name for node, name in outcomes.names.items()}
        is_counted = self.stake.is_decision and outcomes.decision == self._replaced
        return Outcomes(DECISION if is_counted else None, names, outcomes.optional)

    @cached_property
    def read_keys(self) -> list[str]:
        """The columns that the lines read, besides what stands for the stake."""
        nodes = [*(part for line in self._lines for part in line.parts), *self._outcomes.optional]
        keys = {own for node in nodes for own in column_keys(node)}
        return sorted(keys - {DECIDED.name if self.stake.is_decision else AMOUNT.name})

    @cached_property
    def _counts(self) -> Counts:
        value = settled(self.stake.value, self.rows)
        computed = {AMOUNT.name: value}
        if self.stake.is_decision:
            computed = {DECIDED.name: value, TAKEN.name: sx.Not(value) if self.stake.is_reversed else value}
        with_units = any(line.is_judged_by_chance for line in self._lines)
        return Counts.of(self.rows, [*self.order, *self.read_keys], computed, with_units)

    @cached_property
    def _refusal(self) -> dict[str, object]:
        """A line may read the decision's columns in its own words, so they change with it."""
        decision = self.stake.value
        grouping = {own for attribute in self.loaded.attributes for own in column_keys(attribute)}
        tied = [own for own in column_keys(decision) if own not in grouping]
        if sx.contains(decision, sx.Output):
            tied = [own for name in get_args(sx.OutputName) for own in column_keys(sx.Output(name))]
        elif len(tied) > 1 and sx.contains(decision, sx.Arithmetic):
            tied = []
        refusal = planting.usual_refusal(self._counts, [own for own in tied if own in self.read_keys])
        return refusal | {DECIDED.name: self.stake.is_reversed}

    def _harm(self, victims: Victims) -> Harm:
        members = self._counts.holds(victims.formula)
        if self.stake.is_decision:
            return planting.LostDecisions(self._counts, members, self._refusal)
        return planting.LostAmount(self._counts, members, self.stake.is_reversed)


def _crossing(before: Outcome, after: Outcome) -> float:
    """How far on the way the first group breaks its bound, if each figure moves in a straight line."""
    pairs = ((excess, after.excesses.get(name, math.nan)) for name, excess in before.excesses.items())
    return min((start / (start - end) for start, end in pairs if start <= 0 < end), default=1 / 2)
