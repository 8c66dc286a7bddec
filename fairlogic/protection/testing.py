"""Tests one policy: how much each of its groups could lose, and which of them is protected least."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fairlogic.auditing.checking import checked
from fairlogic.data.rows import RowFilter, RowSet
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.language.schema import column_keys
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.protection.stakes import (
    Stake,
    Victims,
    is_about_outcomes,
    required_lines,
    sensitive_groups,
    stakes_of,
)
from fairlogic.protection.trials import Trial
from fairlogic.results.base import CheckResult
from fairlogic.results.protection import Protection


@dataclass(frozen=True, eq=False)
class Subject:
    """A bound policy that is under test."""

    loaded: LoadedPolicy

    @cached_property
    def lines(self) -> list[Line]:
        """The requirements that planted harm can fail."""
        return list(filter(is_about_outcomes, required_lines(self.loaded)))

    @cached_property
    def untried(self) -> list[Line]:
        """The other requirements."""
        return [line for line in required_lines(self.loaded) if not is_about_outcomes(line)]

    @cached_property
    def baseline(self) -> CheckResult:
        """What `check` says of those that harm can fail, before any is planted."""
        return checked(self.loaded, self.lines)

    @cached_property
    def rows(self) -> RowSet:
        """The rows, with their outputs."""
        loaded = self.loaded
        parts = [part for line in self.lines for part in line.parts]
        return loaded.with_atoms([*parts, *loaded.attributes, *loaded.outcomes.names]).scored_rows()

    @cached_property
    def where(self) -> sx.Expr:
        """The bound formula for the rows that it keeps."""
        return RowFilter.of(self.loaded.binder(), weighted=False).where or sx.TRUE

    @property
    def left_out(self) -> sx.Expr:
        """The bound formula for the other rows, with those for which `where` is unknown."""
        return sx.Not(sx.Call("default", (self.where, sx.FALSE)))

    @cached_property
    def stakes(self) -> list[Stake]:
        """What its groups can lose, with the main thing first."""
        return stakes_of(self.loaded, self.lines)

    @cached_property
    def groups(self) -> list[Victims]:
        """Each sensitive group and intersection."""
        return sensitive_groups(self.loaded, self.lines, self.rows)

    def has(self, key: str) -> bool:
        """Whether its rows have this column or output."""
        return key in self.rows.sample.names or key in self.rows.sample.derived

    def trial(self, stake: Stake, order: Sequence[str] = ()) -> Trial:
        """Its lines against harm to a stake."""
        return Trial(self.loaded, self.lines, self.rows, stake, order or keys_of(self.groups))

    def protections(self) -> list[Protection]:
        """The protection of each group that has anything to lose."""
        trial = self.trial(self.stakes[0])
        protections = []
        for victims in self.groups:
            self.loaded.context.progress(f"planting harm where {show(victims.spelling):.60}")
            protections.append(trial.protection(victims))
        return list(filter(None, protections))

    def weakest(self, groups: Sequence[Victims]) -> Protection | None:
        """That of the group which could lose most. A group that notices as much needs no search."""
        trial = self.trial(self.stakes[0])
        weakest: Protection | None = None
        for victims in groups:
            if weakest and trial.notices(victims, weakest.loss):
                continue
            protection = trial.protection(victims)
            if protection and protection.bound is None:
                return protection
            if protection and (weakest is None or protection.loss > weakest.loss):
                weakest = protection
        return weakest


def keys_of(groups: Sequence[Victims]) -> list[str]:
    """The columns that tell these groups apart."""
    return sorted({key for victims in groups for key in column_keys(victims.formula)})
