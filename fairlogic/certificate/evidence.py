"""Puts a certificate's evidence to the test: proofs to the checker, and counterexamples to the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from fairlogic.certificate.folder import Json
from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.evaluation.asking import as_numbers
from fairlogic.evaluation.dependence import Probe, dependences_in, with_dependences
from fairlogic.evaluation.proving.conditions import as_columns
from fairlogic.language import syntax as sx
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import Counterexample


def stored_proof(proofs: Any, part: str, index: int) -> Any:
    """None if the file of proofs does not have it."""
    try:
        return proofs[part][index]
    except (LookupError, TypeError):
        return None


def breaks(example: Json, claim: sx.Expr, loaded: LoadedPolicy) -> bool:
    """Whether a counterexample breaks the claim when the model is asked afresh."""
    pair = parsed_example(example)
    tests = sx.conjuncts(sx.And((pair.input, pair.other or sx.TRUE)))
    if not all(_gives_one_cell(test, loaded) for test in tests):
        return False
    frame = _as_rows(pair, loaded)
    scorer = loaded.askable if sx.contains(claim, (sx.Output, sx.DependsOn)) else None
    plain = sx.substitute(claim, dict.fromkeys(dependences_in([claim]), sx.TRUE))
    if not {*(scorer.inputs if scorer else ()), *sx.columns_read(plain)} <= set(frame.columns):
        return False
    table = scorer.asked(frame) if scorer else Table(TableSource(frame))
    table = with_dependences(table, [claim], loaded).table
    if pair.other:
        # The other input may have a value that `depends_on` does not try.
        changed = set(sx.columns_read(pair.other))
        nodes = dependences_in([claim])
        shown = [node for node in nodes if _is_shown(Probe.of(node, loaded), changed, frame, table)]
        if not shown:
            return False
        table = table.with_values(dict.fromkeys(shown, pl.Series([True, True])))
    return table.evaluate(claim)[0] is False


def _gives_one_cell(test: sx.Expr, loaded: LoadedPolicy) -> bool:
    match test:
        case (
            sx.Column(name)
            | sx.Not(sx.Column(name))
            | sx.Call("missing", (sx.Column(name),))
            | sx.Compare((sx.Column(name), sx.Text() | sx.Number() | sx.Negate(sx.Number())), ("==",))
        ):
            return name in loaded.rows.table.names
    return False


def _is_shown(probe: Probe, changed: set[str], pair: pl.DataFrame, answered: Table) -> bool:
    """Whether a pair that differs in these columns shows a `depends_on` of its first input."""
    if not changed <= {*sx.columns_read(probe.node), *probe.recoded}:
        return False
    before, after = as_numbers(answered.evaluate(probe.outcome))[:, None]
    return bool(probe.change.permits(pair[:1], pair[1:]) & probe.change.counts(before, after))


def parsed_example(example: Json) -> Counterexample:
    """A counterexample, from its JSON."""
    other = as_columns(example["other"]) if example["other"] else None
    return Counterexample(as_columns(example["input"]), other)


def _as_rows(pair: Counterexample, loaded: LoadedPolicy) -> pl.DataFrame:
    """The input, and below it the other one."""
    rows = [_cells(sx.conjuncts(pair.input))]
    if pair.other:
        rows.append(rows[0] | _cells(sx.conjuncts(pair.other)))
    table = loaded.rows.table
    real = table.columns(rows[0])
    frame = pl.DataFrame(
        {name: pl.Series([row[name] for row in rows], strict=False) for name in real.columns}
    )
    return frame.cast({name: dtype for name, dtype in real.schema.items() if frame.schema[name] == pl.Null})


def _cells(tests: Sequence[sx.Expr]) -> dict[str, Any]:
    return {name: _cell(test) for test in tests for name in sx.columns_read(test)}


def _cell(test: sx.Expr) -> Any:
    """The value that `x == 1`, `x`, `!x` or `missing(x)` gives its column."""
    for part in sx.walk(test):
        if isinstance(part, sx.Text):
            return part.value
        if isinstance(part, sx.Number):
            number = -part.value if sx.contains(test, sx.Negate) else part.value
            return int(number) if number.denominator == 1 and abs(number) < 2**53 else float(number)
    return None if isinstance(test, sx.Call) else not isinstance(test, sx.Not)
