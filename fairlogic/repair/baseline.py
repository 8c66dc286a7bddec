"""The given model with its cut-off moved, since that alone changes a ratio."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.repair.trainer import PolicyTrainer, decisions_of, reads_model
from fairlogic.results.repair import Standing


def baseline_of(trainer: PolicyTrainer, share: float) -> Standing | None:
    """Its standing when it approves this share of the judging rows. None if it has no score to cut."""
    if not trainer.is_binary or trainer.model.reading.score_is_decision:
        return None
    loaded = trainer.under(trainer.model.predictor.model, trainer.judging)
    decision = loaded.formula(sx.Name("decision"))
    weights = loaded.rows.weights()

    def cut_at(merit: float) -> sx.Expr:
        test = sx.compare(sx.SCORE, "<=" if trainer.is_reversed else ">=", sx.number(abs(float(merit))))
        return _with_test(decision, test)

    def miss(merit: float) -> float:
        return share - float(np.average(decisions_of(loaded, cut_at(merit)), weights=weights))

    merits = np.unique(trainer.merits(loaded)).tolist()
    position = bisect_left(merits, 0.0, key=miss)
    merit = min(merits[max(0, position - 1) : position + 1], key=lambda own: abs(miss(own)))
    moved = cut_at(merit)
    lines = [_under_decision(line, decision, moved) for line in loaded.lines]
    standing = trainer.measured(loaded, trainer.judging, lines, decisions_of(loaded, moved))
    return replace(
        standing, findings=[finding for finding in standing.findings if finding.line.measures], decision=moved
    )


def _with_test(decision: sx.Expr, test: sx.Expr) -> sx.Expr:
    """The decision with `test` in place of each part that reads the model. Its other conditions stay."""
    if isinstance(decision, sx.And | sx.Or):
        return replace(decision, operands=tuple(_with_test(part, test) for part in decision.operands))
    return test if sx.contains(decision, sx.Output) else decision


def _under_decision(line: Line, decision: sx.Expr, moved: sx.Expr) -> Line:
    """The line with the moved decision. One that asks the model itself is left without measures."""
    asks_model = any(sx.contains(part, sx.DependsOn) for part in line.parts)
    if reads_model(line) and (asks_model or line.population != "rows"):
        return Line(line.statement, ())
    return line.rewritten(lambda part: moved if part == decision else None)
