"""Which inputs may be blank: those that some row lacks, and those for which the model takes a blank."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, listing
from fairlogic.language.printer import column_name, show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import ModelScorer, Scorer
from fairlogic.measures.findings import Counterexample

_REFUSED: WeakKeyDictionary[Scorer, frozenset[str]] = WeakKeyDictionary()
_TRIED_ROWS = 4


@dataclass(frozen=True)
class Blanks:
    """The columns that may be blank: `seen` are so in some row, and `unseen` in none."""

    seen: tuple[str, ...] = ()
    unseen: tuple[str, ...] = ()
    # The shortest formula that rules out the unseen blanks, and no real row.
    without_unseen: sx.Expr = sx.TRUE

    @staticmethod
    def of(
        loaded: LoadedPolicy, domain: Domain, with_unseen: bool = True, claim: sx.Node = sx.TRUE
    ) -> Blanks:
        """The blanks of a domain's columns that `assume` does not bar.

        The model may take one, and so may a `missing` or a `default` in the decision or in the `claim`.
        """
        rows = loaded.rows.table.columns(domain.columns)
        lacked = {name for name in domain.columns if rows[name].has_nulls()}
        allowed = [name for name in domain.columns if domain.allows_blank(name)]
        seen = tuple(name for name in allowed if name in lacked)
        taken = [
            *(loaded.scorer.inputs if loaded.scorer else ()),
            *_handled([claim, *loaded.deciding_formulas]),
        ]
        inputs = taken if with_unseen else []
        untried = [name for name in allowed if name in inputs and name not in lacked]
        unseen = tuple(name for name in untried if name not in _refused_blanks(loaded))
        return Blanks(seen, unseen, briefly_present(unseen, rows, loaded))

    @property
    def names(self) -> tuple[str, ...]:
        """All the columns that may be blank."""
        return *self.seen, *self.unseen

    @property
    def advice(self) -> str:
        """How to rule out the unseen blanks."""
        return f"if blanks cannot occur, add   assume {show(self.without_unseen)}"

    def about(self, example: Counterexample) -> str | None:
        """What is said of a counterexample that has a blank which no row has."""
        names = [name for name in blanks_in(example) if name in self.unseen]
        return f"the model takes a blank {listed(names)}, which no row has; {self.advice}" if names else None

    def why_unknown(self, claim: sx.Expr, lacking: Sequence[str]) -> str:
        """What is said of a claim that is unknown for an input which lacks these columns."""
        names = [name for name in sx.columns_read(claim) if name in lacking]
        if not names:
            return "the claim is unknown for some inputs; rule them out with `assume`, or use `default`"
        advice = self.advice
        if not set(names) <= set(self.unseen):
            advice = f"to leave those out, add   assume {show(present(names))}"
        return f"the claim is unknown for some inputs that lack {listed(names)}; {advice}"


def _handled(formulas: Sequence[sx.Node]) -> list[str]:
    """The columns for whose blanks the formulas provide."""
    calls = (part for formula in formulas for part in sx.walk(formula) if isinstance(part, sx.Call))
    handling = (call.arguments[0] for call in calls if call.function in ("missing", "default"))
    return [name for argument in handling for name in sx.columns_read(argument)]


def present(names: Iterable[str]) -> sx.Expr:
    """The formula that none of these columns is blank."""
    return sx.all_of(sx.Not(sx.missing(sx.Column(name, backticks=False))) for name in names)


def briefly_present(names: Sequence[str], rows: pl.DataFrame, loaded: LoadedPolicy) -> sx.Expr:
    """The same for some inputs, as `!missing(inputs)` if that is shorter and holds of all these rows too."""
    has_own_meaning = ("inputs", 0) in loaded.program.definitions or "inputs" in loaded.rows.table.names
    if (
        len(names) < 2
        or has_own_meaning
        or not set(names) <= set(loaded.scorer.inputs if loaded.scorer else ())
    ):
        return present(names)
    is_lacked = any(rows[name].has_nulls() for name in loaded.require_scorer("a proof").inputs)
    return present(names) if is_lacked else sx.Not(sx.missing(sx.Name("inputs")))


def listed(names: Iterable[str]) -> str:
    """Columns, as a message names them."""
    return listing(map(column_name, names))


def blanks_in(example: Counterexample) -> list[str]:
    """The columns that a counterexample lacks."""
    tests = (test for test in sx.conjuncts(example.input) if sx.is_call(test, "missing"))
    return [name for test in tests for name in sx.columns_read(test)]


def blanked(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """The rows with one column blank."""
    return rows.with_columns(rows[name].clear(rows.height))


def is_answered(scorer: Scorer, rows: pl.DataFrame) -> bool | None:
    """Whether the model answers all these rows. None if it was out of reach, which shows nothing."""
    try:
        scorer.asked(rows)
    except InputError as failure:
        return None if isinstance(failure.__cause__, OSError | MemoryError) else False
    return True


def _refused_blanks(loaded: LoadedPolicy) -> frozenset[str]:
    """The inputs for which the model is shown to take no blank. Rules take every blank."""
    scorer = loaded.scorer
    table = loaded.rows.table
    if not isinstance(scorer, ModelScorer) or not table.height:
        return frozenset()
    if scorer not in _REFUSED:
        rows = scorer.seed_rows(table.at(np.arange(_TRIED_ROWS) % table.height), scorer.inputs)
        trials = {name: blanked(rows, name) for name in scorer.inputs}
        refused = []
        if not is_answered(scorer, pl.concat(trials.values())):
            refused = [name for name, trial in trials.items() if is_answered(scorer, trial) is False]
        # The blank is the cause only if the same rows are answered without it.
        _REFUSED[scorer] = frozenset(refused if refused and is_answered(scorer, rows) else ())
    return _REFUSED[scorer]
