"""Compares two policies by what they catch: the same harm is planted under each, in the same table."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.language.lines import Bound, Line
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.language.schema import column_keys
from fairlogic.protection.stakes import Stake, Victims, groups_of, is_about_row, measures_in
from fairlogic.protection.testing import Subject, keys_of
from fairlogic.protection.trials import Trial
from fairlogic.results.protection import Weakening

# Shares that differ by less are one share, added up in another order.
_ROUNDING = 1e-9
_ABOUT_BLANKS = {Code.ROWS_LEFT_OUT, Code.UNKNOWN_OUTCOMES}
_EVERYONE = Victims(sx.TRUE, sx.TRUE)


def on_inputs_of(new: Program, old: Program) -> Program:
    """The old policy, which reads the new one's table and model in its own way."""
    data, model = new.one(st.Data), new.one(st.Model)

    def moved(statement: st.Statement) -> st.Statement:
        if isinstance(statement, st.Data) and data and data.path:
            return replace(statement, path=data.path, cells=replace(statement.cells, table=data.cells.table))
        if isinstance(statement, st.Model) and model and model.path:
            return replace(statement, path=model.path, prompt=model.prompt)
        return statement

    added = () if old.one(st.Data) or not data else (moved(st.Data(span=data.span)),)
    return replace(
        old, statements=(*added, *map(moved, old.statements)), written=tuple(map(moved, old.written))
    )


@dataclass(frozen=True, eq=False)
class Change:
    """The change from an `old` policy to a `new` one."""

    old: Subject
    new: Subject

    @cached_property
    def _lost(self) -> list[Line]:
        """The old lines that the new policy does not have as they were."""
        return [line for line in self.old.lines if not _is_kept(line, self.old, self.new)]

    @cached_property
    def _groups(self) -> list[Victims]:
        """Those whom the lost lines watched. A line about nobody in particular watches everyone together."""
        grouping = set(keys_of(self.old.groups))
        has_overall = any(
            not line.loops and grouping.isdisjoint(column_keys(line.measures[0])) for line in self._lost
        )
        loops = (loop for line in self._lost for loop in line.loops if loop.variable not in line.strata)
        families = [family for loop in loops for family in loop.families if is_about_row(family)]
        # A line may watch groups that no `sensitive` declares.
        undeclared = [family for family in families if not grouping.issuperset(column_keys(family))]
        others = groups_of(dict.fromkeys(undeclared), self.old.rows) if undeclared else []
        return [*self.old.groups, *others, *([_EVERYONE] if has_overall else [])]

    def _unmoved(self, lines: Sequence[Line], stakes: Sequence[Stake]) -> list[Line]:
        """The lines that no such harm can fail."""

        def can_fail(line: Line, stake: Stake) -> bool:
            trial = replace(self.old.trial(stake, keys_of(self._groups)), lines=[line])
            return any(own and own.harm is not None for own in map(trial.protection, self._groups))

        return [line for line in lines if not any(can_fail(line, stake) for stake in stakes)]

    @cached_property
    def _upper_limits(self) -> list[Line]:
        """Lost lines that a loss cannot fail, such as a cap on false positives. A gain is tried for those."""
        return self._unmoved(self._lost, self.old.stakes)

    @cached_property
    def _gains(self) -> list[Stake]:
        # A loss tries only one end of a range.
        is_needed = self._upper_limits or any(len(line.bounds) > 1 for line in self._lost)
        return [stake.reversed() for stake in self.old.stakes] if is_needed else []

    def weakenings(self) -> Iterator[Weakening]:
        """Each harm that the old policy notices before the new one does.

        A part of a group is named only if the whole group's protection has held.
        """
        old, new = self.old, self.new
        for stake in (*old.stakes, *self._gains) if self._lost else ():
            parts = list(_parts(self._lost, stake, old, new))
            is_seen = all(_has(new, key) for key in column_keys(stake.value))
            order = _shared_order(stake, [*self._groups, *parts], old, new if is_seen else old)
            after = new.trial(stake, [key for key in order if _has(new, key)]) if is_seen else None
            weakening = partial(_weakening, old.trial(stake, order), after)
            for group in self._groups:
                old.loaded.context.progress(f"comparing where {show(group.spelling):.60}")
                own = (group.among(part) for part in parts)
                yield from [whole] if (whole := weakening(group)) else filter(None, map(weakening, own))

    def doubts(self) -> Iterator[Diagnostic]:
        """The doubts about what has changed and no harm can try: such lines, and what may be left out."""
        yield from self._left_out()
        untried = (line for line in self.old.untried if not _is_kept(line, self.old, self.new))
        for line in (*untried, *self._unmoved(self._upper_limits, self._gains)):
            message = "this line, or what it reads, has changed, and no planted harm can show what it caught"
            yield diagnose(Code.NOT_COMPARED, message, line.statement.span, "review the change by hand")

    def _left_out(self) -> Iterator[Diagnostic]:
        """The doubts about rows that the old policy had to account for, and the new one does not."""
        old, new = self.old, self.new
        hint = "review the change by hand"
        allowed = [own for own in new.loaded.outcomes.optional if own not in old.loaded.outcomes.optional]
        if not allowed and _reading(old) == _reading(new):
            return
        kept = {doubt.code for doubt in new.baseline.doubts}
        if lost := [own for own in old.baseline.doubts if own.code in _ABOUT_BLANKS - kept]:
            message = f"the earlier policy has a doubt that this one has not: {lost[0].message}"
            yield diagnose(Code.NOT_COMPARED, message, lost[0].at, hint)
            return
        parts = (part for line in (*old.lines, *old.untried) for part in line.parts)
        watched = {key for part in parts for key in column_keys(part)} - set(column_keys(old.where))
        for value in allowed:
            if not watched.isdisjoint(column_keys(value)):
                message = f"{show(value)} is newly `optional`, so a line may now pass without its blank rows"
                yield diagnose(Code.NOT_COMPARED, message, value.span, hint)


def _weakening(before: Trial, after: Trial | None, victims: Victims) -> Weakening | None:
    earlier = before.protection(victims)
    if earlier is None or earlier.harm is None:
        return None
    after = after if after and set(keys_of([victims])) <= set(after.order) else None
    if after and after.notices(victims, earlier.harm):
        return None
    later = after.protection(victims) if after else None
    if later is None or later.loss > earlier.loss + _ROUNDING:
        return Weakening(victims.spelling, before.stake.name, earlier.harm, later.bound if later else None)
    is_later = later.harm is None or later.harm > earlier.harm + _ROUNDING
    return Weakening(victims.spelling, before.stake.name, earlier.harm, later.harm) if is_later else None


def _has(subject: Subject, key: str) -> bool:
    return key in subject.rows.sample.names or key in subject.rows.sample.derived


def _shared_order(stake: Stake, parts: Sequence[Victims], old: Subject, new: Subject) -> list[str]:
    """With the same columns in the same order, both policies see the very same rows harmed."""
    read = {key for subject in (old, new) for key in subject.trial(stake, keys_of(old.groups)).read_keys}
    keys = [*keys_of(old.groups), *sorted(read | set(keys_of(parts)))]
    return [key for key in dict.fromkeys(keys) if _has(old, key)]


def _parts(lost: Sequence[Line], stake: Stake, old: Subject, new: Subject) -> Iterator[Victims]:
    """Where else harm could be: in the rows that a lost line singles out, or that `where` now leaves out."""
    tests = (test for measure in measures_in(lost) for test in sx.conjuncts(measure.given))
    own_keys = set(column_keys(stake.value))
    singled_out = [
        test for test in dict.fromkeys(tests) if own_keys.isdisjoint(column_keys(test)) and is_about_row(test)
    ]
    parts = [Victims(test, test) for test in singled_out]
    if new.where not in (old.where, sx.TRUE):
        parts.append(Victims(sx.Not(sx.Call("default", (new.where, sx.FALSE))), sx.Not(new.where)))
    yield from (part for part in parts if all(_has(old, key) for key in keys_of([part])))
    loops = (loop for line in lost for loop in line.loops if loop.variable in line.strata)
    strata = [family for loop in loops for family in loop.families if is_about_row(family)]
    yield from groups_of(dict.fromkeys(strata), old.rows) if strata else ()


def _is_kept(line: Line, old: Subject, new: Subject) -> bool:
    """Whether the new policy has this very line, at least as strict, about the same rows."""
    readings = [_reading(subject) for subject in (old, new)]
    lines = [line, *new.lines, *new.untried]
    line, *others = lines if old.rows.weighting else map(_in_whole_numbers, lines)
    return readings[0] == readings[1] and any(_implies(own, line) for own in others)


def _in_whole_numbers(line: Line) -> Line:
    """The line with `count(g) >= 30` for `count(g) > 29`, which is the same if rows have no weights."""
    is_count = all(isinstance(own, sx.Measure) and own.function == "count" for own in line.measures)
    is_estimate = line.confidence is not None or any(sx.contains(part, sx.Probable) for part in line.parts)
    if is_estimate or not is_count:
        return line

    def closed(bound: Bound) -> Bound:
        whole = {
            ">": Bound(">=", Fraction(math.floor(bound.value) + 1)),
            ">=": Bound(">=", Fraction(math.ceil(bound.value))),
            "<": Bound("<=", Fraction(math.ceil(bound.value) - 1)),
            "<=": Bound("<=", Fraction(math.floor(bound.value))),
        }
        return whole.get(bound.operator, bound)

    return replace(line, bounds=tuple(map(closed, line.bounds)))


def _reading(subject: Subject) -> tuple[object, ...]:
    """All besides a line, and besides `optional`, that bears on its verdict."""
    loaded = subject.loaded
    rules = loaded.program.all(st.Rule)
    assumed = {loaded.formula(own.formula) for own in loaded.program.all(st.Assume)}
    data = replace(loaded.program.one(st.Data) or st.Data(), path=None, where=None, optional=())
    model = replace(loaded.program.one(st.Model) or st.Model(), path=None)
    return data, model, subject.where, loaded.decision, rules, assumed


def _implies(line: Line, other: Line) -> bool:
    def shape(own: Line) -> tuple[object, ...]:
        names: dict[sx.Node, sx.Node] = {
            sx.GroupVariable(loop.variable): sx.GroupVariable(f"{place}'")
            for place, loop in enumerate(own.loops)
        }
        parts = own.rewritten(names.get)
        return (
            parts.measures,
            len(parts.loops),
            parts.condition,
            parts.excuse,
            own.period,
            own.confidence,
            own.population,
        )

    def has_groups(own: sx.Loop, others: sx.Loop) -> bool:
        # More groups widen an interval and move an alarm, so only a plain line is stricter for them.
        is_plain = line.confidence is None and line.period is None and not line.has_tests
        return own.families == others.families or (is_plain and set(own.families) >= set(others.families))

    return (
        shape(line) == shape(other)
        and all(map(has_groups, line.loops, other.loops))
        and all(any(_is_as_strict(a, b) for a in line.bounds) for b in other.bounds)
    )


def _is_as_strict(bound: Bound, other: Bound) -> bool:
    is_same_side = bound.operator[0] == other.operator[0] and bound.operator[0] in "<>"
    is_same_and_strict = bound.value == other.value and bound.operator in ("<", ">")
    return bound == other or (is_same_side and (is_same_and_strict or other.excess(bound.value) < 0))
