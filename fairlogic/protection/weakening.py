"""Compares two policies by what they catch: the same harm is planted under each, in the same table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.language.program import Program
from fairlogic.language.schema import column_keys
from fairlogic.protection.drifting import uncovered
from fairlogic.protection.keeping import is_kept, is_loosened, sides_of
from fairlogic.protection.omissions import BY_HAND, omissions
from fairlogic.protection.stakes import Stake, Victims, groups_of, is_about_row, measures_in
from fairlogic.protection.testing import Subject, keys_of
from fairlogic.protection.trials import Trial
from fairlogic.results.protection import Weakening

# Shares that differ by less are one share, added up in another order.
_ROUNDING = 1e-9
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
        return [line for line in self.old.lines if not is_kept(line, self.old, self.new)]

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
        has_range = any(len(line.bounds) > 1 or len(sides_of(line)) > 1 for line in self._lost)
        is_needed = self._upper_limits or has_range
        return [stake.reversed() for stake in self.old.stakes] if is_needed else []

    def weakenings(self) -> Iterator[Weakening]:
        """Each harm that the old policy notices before the new one does.

        A part of a group is named only if the whole group's protection has held.
        """
        old, new = self.old, self.new
        groups = self._groups
        if old.where not in (new.where, sx.TRUE) and is_about_row(old.where):
            # Harm to rows that only the new policy reads would be another harm.
            groups = [group.among(Victims(old.where, old.where)) for group in groups]
        for stake in (*old.stakes, *self._gains) if self._lost else ():
            parts = list(_parts(self._lost, stake, old, new))
            is_seen = all(new.has(key) for key in column_keys(stake.value))
            order = _shared_order(stake, [*groups, *parts], old, new if is_seen else old)
            after = new.trial(stake, [key for key in order if new.has(key)]) if is_seen else None
            weakening = partial(_weakening, old.trial(stake, order), after)
            for group in groups:
                old.loaded.context.progress(f"comparing where {show(group.spelling):.60}")
                own = (group.among(part) for part in parts)
                yield from [whole] if (whole := weakening(group)) else filter(None, map(weakening, own))

    def doubts(self) -> Iterator[Diagnostic]:
        """The doubts about what has changed and no harm can try: such lines, and what may be left out."""
        yield from omissions(self.old, self.new)
        untried = (line for line in self.old.untried if not is_kept(line, self.old, self.new))
        for line in (*untried, *self._unmoved(self._upper_limits, self._gains)):
            message = "this line, or what it reads, has changed, and no planted harm can show what it caught"
            yield diagnose(Code.NOT_COMPARED, message, line.statement.span, BY_HAND)

    def later_doubts(self) -> Iterator[Diagnostic]:
        """The doubts about lost lines whose loss other lines hide on these rows, and may not on others."""
        loosened = [line for line in self._lost if is_loosened(line, self.old, self.new)]
        for line in loosened:
            message = "this line's bound is looser now, though no harm to these rows shows it"
            yield diagnose(Code.NOT_COMPARED, message, line.statement.span, BY_HAND)
        others = [line for line in self._lost if line not in loosened]
        for line in uncovered(others, self._groups, self.old, self.new):
            message = "this line has changed or gone, and no new line catches all that it would on other rows"
            yield diagnose(Code.NOT_COMPARED, message, line.statement.span, BY_HAND)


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


def _shared_order(stake: Stake, parts: Sequence[Victims], old: Subject, new: Subject) -> list[str]:
    """With the same columns in the same order, both policies see the very same rows harmed."""
    read = {key for subject in (old, new) for key in subject.trial(stake, keys_of(old.groups)).read_keys}
    keys = [*keys_of(old.groups), *sorted(read | set(keys_of(parts)))]
    return [key for key in dict.fromkeys(keys) if old.has(key)]


def _parts(lost: Sequence[Line], stake: Stake, old: Subject, new: Subject) -> Iterator[Victims]:
    """Where else harm could be: in the rows that a lost line singles out, or that `where` now leaves out."""
    tests = (test for measure in measures_in(lost) for test in sx.conjuncts(measure.given))
    own_keys = set(column_keys(stake.value))
    singled_out = [
        test for test in dict.fromkeys(tests) if own_keys.isdisjoint(column_keys(test)) and is_about_row(test)
    ]
    parts = [Victims(test, test) for test in singled_out]
    if new.where not in (old.where, sx.TRUE):
        parts.append(Victims(new.left_out, sx.Not(new.where)))
    yield from (part for part in parts if all(old.has(key) for key in keys_of([part])))
    loops = (loop for line in lost for loop in line.loops if loop.variable in line.strata)
    strata = [family for loop in loops for family in loop.families if is_about_row(family)]
    yield from groups_of(dict.fromkeys(strata), old.rows) if strata else ()
