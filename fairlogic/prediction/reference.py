"""Decides whether a trained model's refusals get reasons, and against which rows' average."""

from __future__ import annotations

from contextlib import suppress

from fairlogic.data.opening import open_table
from fairlogic.data.row_samples import evenly_sampled
from fairlogic.data.rows import RowFilter, Rows
from fairlogic.data.streams import open_in_parts
from fairlogic.data.table import Table
from fairlogic.evaluation.asking import why_not_askable
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, counted, diagnose
from fairlogic.language.schema import Kind
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.request import Request
from fairlogic.prediction.model_reasons import APPLICANTS, ModelReasons

# Finding reasons puts about this many cells to the model in a few minutes.
_MOST_CELLS_FOR_REASONS = 500_000_000
_FEWEST_REFERENCE_ROWS = 30
_MOST_REFERENCE_ROWS = 1_000_000


def model_reasons(
    loaded: LoadedPolicy, request: Request, decision: sx.Expr, is_asked_for: bool
) -> tuple[ModelReasons | None, list[Diagnostic]]:
    """What gives a trained model's reasons, or else a warning that says why there are none."""
    scorer = loaded.require_model()
    if not loaded.row_set.height:
        return None, []
    if why := why_not_askable(loaded):
        return None, [_none_given(why)]
    cells = loaded.row_set.count(sx.Not(decision)) * APPLICANTS * len(scorer.inputs) ** 2
    if cells > _MOST_CELLS_FOR_REASONS and not is_asked_for:
        message = "so many refusals get no reasons by default"
        return None, [diagnose(Code.NO_REASONS, message, hint="pass --reasons, and wait")]
    reference = _reference_rows(loaded, request)
    notes = []
    if reference.height < _FEWEST_REFERENCE_ROWS:
        message = f"reasons compare a row with the average of only {counted(reference.height, 'row')}"
        hint = "name the past applicants after `data`, and pass the batch as --data"
        notes.append(diagnose(Code.NO_REASONS, message, hint=hint, rows=reference.height))
    try:
        return ModelReasons.of(scorer, decision, reference), notes
    except InputError as failure:
        return None, [_none_given(failure.diagnostics[0].message)]


def _none_given(why: str) -> Diagnostic:
    return diagnose(Code.NO_REASONS, f"refusals get no reasons: {why}")


def _reference_rows(loaded: LoadedPolicy, request: Request) -> Table:
    """The rows whose average a refusal is held against: the policy's own, if it has any, or the batch."""
    inputs = loaded.model_inputs
    batch = loaded.row_set
    if request.data is not None and loaded.program.data_path:
        # A deployed policy often names training data that is not deployed with it.
        with suppress(InputError):
            past = open_in_parts(loaded.program, None, None, request.context) or Rows(
                open_table(loaded.program, None)
            )
            table = past.sample
            if all(name in table.names and _is_same_kind(name, table, batch.sample) for name in inputs):
                binder = Binder(loaded.program, table)
                past = past.filtered(RowFilter.of(binder, weighted=False))
                if past.height and not binder.diagnostics:
                    return evenly_sampled(past, inputs, _MOST_REFERENCE_ROWS).table
    return evenly_sampled(batch, inputs, _MOST_REFERENCE_ROWS).table


def _is_same_kind(name: str, past: Table, batch: Table) -> bool:
    return batch.kind(name) in (past.kind(name), Kind.ANY)
