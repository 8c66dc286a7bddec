"""Proves the lines that `verify` prints, just as they are printed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from fairlogic.data.table import Table
from fairlogic.evaluation.dependence import Probe
from fairlogic.evaluation.proving.blanks import briefly_present, present
from fairlogic.evaluation.proving.claims import InputClaim
from fairlogic.evaluation.proving.conditions import as_stored, as_written, covered_by, kind_of, with_backticks
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.referee import Hint, Proved, Undecided
from fairlogic.forms.base import Proof
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import any_of, simplified, tests_in
from fairlogic.language.printer import show
from fairlogic.provers.base import CoverTask
from fairlogic.results.verify import independence_claim
from fairlogic.runtime.arrays import Flags
from fairlogic.runtime.context import RunContext

# The work for an obligation that no search has settled already.
_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class ProvedLine:
    """A condition as it is printed, with the rows that it covers and the proof of its whole claim."""

    formula: sx.Expr
    kind: str
    covers: Flags
    proof: Proof | list[Proof]


@dataclass(eq=False)
class LineProver:
    """The searches took the inputs `never_blank` to have values, so each condition has to say that."""

    probe: Probe
    model: ProofModel
    task: CoverTask
    context: RunContext
    never_blank: Sequence[str] = ()
    # The conditions for which the checker rejected a prover's proof.
    rejected: list[str] = field(default_factory=list)

    def proved(
        self, formula: sx.Expr, hint: Hint | None = None, seconds: float = _SECONDS
    ) -> ProvedLine | None:
        """The condition, if it is proved. The `hint` has the split trees that a search found for it."""
        loaded = self.probe.loaded
        printed = with_backticks(self._guarded(formula), loaded)
        bound = loaded.formula(as_written(show(printed), loaded))
        claim = InputClaim(independence_claim(bound, self.probe.reduced).claim, loaded, self.model)
        outcome = claim.decide(self.context, seconds * self.task.effort, hint)
        if isinstance(outcome, Undecided) and outcome.is_rejected:
            self.rejected.append(show(formula))
        if not isinstance(outcome, Proved):
            return None
        covers = covered_by(bound, self.model, self.scored, self.task.is_inside)
        return ProvedLine(printed, kind_of(bound, self.model), covers, as_stored(outcome.proofs))

    @cached_property
    def scored(self) -> Table:
        """The rows, with their outputs."""
        return self.probe.loaded.scored_rows().sample

    def _guarded(self, formula: sx.Expr) -> sx.Expr:
        """The condition in a form that is never unknown, and that leaves no decision unknown."""
        model = self.model
        guards = sx.conjuncts(present(self.never_blank))
        is_unknown = any_of(map(model.where_unknown, [*tests_in(formula), *tests_in(self.probe.outcome)]))
        tests = sx.conjuncts(sx.all_of([simplified(sx.Not(is_unknown)), formula]))
        return sx.all_of([self._opening, *(test for test in tests if test not in guards)])

    @cached_property
    def _opening(self) -> sx.Expr:
        rows = self.task.rows.filter(pl.Series(self.task.is_inside))
        return briefly_present(self.never_blank, rows, self.probe.loaded)
