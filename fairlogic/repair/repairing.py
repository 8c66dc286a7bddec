"""Runs a repair, and says what it gained and what still stands in the way of a pass."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import diagnose, listing
from fairlogic.language.program import Program
from fairlogic.loading.loader import uses_reveals
from fairlogic.options import RepairOptions
from fairlogic.predictors.retraining.boosters import lost_settings
from fairlogic.repair.baseline import baseline_of
from fairlogic.repair.reweighing import Attempt
from fairlogic.repair.search import RepairSearch
from fairlogic.repair.trainer import PolicyTrainer
from fairlogic.repair.verdict import objections_to
from fairlogic.results.base import RowCounts
from fairlogic.results.repair import RepairResult, Standing

_MOST_FRONTIER_POINTS = 8


def repaired(trainer: PolicyTrainer, options: RepairOptions) -> RepairResult:
    """Search for a fairer model, and set it against the given one on the held-out rows."""
    loaded = trainer.loaded
    original = trainer.model.predictor.model
    before = trainer.standing(original, trainer.judging)
    unchanged = trainer.standing(trainer.train(trainer.training_set), trainer.judging)
    dropped = trainer.without_attributes(unchanged)
    objections, doubts = objections_to(original, trainer, unbiased=None, hidden=())
    short = [
        finding.source
        for finding in before.findings
        if finding.kind == "require" and finding.verdict != "pass"
    ]
    short += [objection.line for objection in objections]

    search = RepairSearch(trainer, options, unchanged.model)
    if short or before.verdict is None:
        search.run(short)
    after = before
    blindness = search.blindness if search.methods == ["reweigh"] else None
    if search.methods:
        after = trainer.standing(search.model, trainer.judging)
        objections, doubts = objections_to(
            search.model, trainer, search.unbiased_rows, blindness.hidden if blindness else ()
        )

    warnings = [
        *loaded.warnings,
        *doubts,
        *(trainer.probe.notes if trainer.probe else ()),
        *lost_settings(trainer.model.predictor, has_weights=bool(loaded.rows.weighting)),
    ]
    if before.accuracy > unchanged.accuracy + 0.01:
        message = "the model may have seen the held-out rows: one trained without them is less accurate"
        warnings.append(
            diagnose(Code.SEEN_HELD_OUT_ROWS, message, hint="compare the repair with `retrained`")
        )
    if search.is_interrupted or not loaded.context.seconds_left:
        cause = "interrupted" if search.is_interrupted else "time ran out"
        warnings.append(
            diagnose(Code.SEARCH_CUT_SHORT, f"{cause}; this is the best model so far", cause=cause)
        )
    result = RepairResult(
        counts=RowCounts.of(loaded.rows),
        warnings=list(dict.fromkeys(warnings)),
        converged=True,
        before=before,
        after=after,
        retrained=unchanged,
        dropped=dropped,
        baseline=baseline_of(trainer, after.selection_rate),
        frontier=_frontier(search, trainer, after),
        question=trainer.probe.node if trainer.probe else None,
        methods=search.methods,
        rounds=search.rounds,
        objections=objections,
        blind_to=blindness.descriptions if blindness else (),
        is_group_aware=options.group_aware,
        files=(),
        inputs=loaded.model_inputs,
    )
    return replace(result, notes=[*_notes(result, search, options, loaded.program), *search.notes])


def _frontier(search: RepairSearch, trainer: PolicyTrainer, after: Standing) -> list[Standing]:
    """The models of `reweigh` that no other beats on the rows that chose, from the least fair to the most."""
    front: list[Attempt] = []
    for attempt in sorted(search.attempts, key=lambda own: (own.miss, -own.accuracy)):
        if not front or attempt.accuracy > front[-1].accuracy or attempt.model is after.model:
            front.append(attempt)
    step = math.ceil(len(front) / _MOST_FRONTIER_POINTS) or 1
    return [
        after if attempt.model is after.model else trainer.standing(attempt.model, trainer.judging)
        for position, attempt in enumerate(reversed(front))
        if position % step == 0 or attempt.model is after.model
    ]


def _notes(
    result: RepairResult, search: RepairSearch, options: RepairOptions, program: Program
) -> Iterator[str]:
    """What the new model sees, and what stands between it and a pass."""
    if result.blind_to:
        yield f"The new model is blind to {listing(result.blind_to, 20)}."
        if uses_reveals(program):
            yield "`reveals` is about the model's inputs, which a repair leaves as they are."
    if result.methods and options.group_aware:
        yield (
            "With --group-aware, the new model may use the sensitive attributes and the values "
            "that reveal them."
        )
    elif result.methods and result.methods != ["reweigh"]:
        yield "The new model is not blind: it reads all that the given one read."
    if result.methods and result.baseline and result.baseline.verdict == "pass" != result.before.verdict:
        yield "Moving the given model's cut-off meets the bounds too, on the held-out rows; see `baseline`."
    yield from map(str, result.objections if result.after.verdict == "pass" else ())
    if result.verdict in ("pass", None) or search.blindness is None:
        return
    met = [attempt for attempt in search.attempts if attempt.miss <= 0]
    if any(attempt.model is result.model for attempt in met):
        if result.after.verdict != "pass":
            yield (
                "The new model met its aims on the rows that chose it, "
                "but does not pass on the held-out rows."
            )
    elif met:
        loss = search.reference_accuracy - max(attempt.accuracy for attempt in met)
        if loss > options.max_loss:
            needed = math.ceil(loss * 1000 + 1) / 1000
            yield (
                f"The best model found that meets the bounds costs {loss:.3f} of accuracy; "
                f"--max-loss {needed:g} would allow it."
            )
    else:
        kind = "model" if options.group_aware else "blind model"
        yield f"No {kind} that was tried meets the bounds with room to spare; the nearest are shown."
