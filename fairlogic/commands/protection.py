"""`test`: how much each group could lose before a line fails, and whether a change has weakened that."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from fairlogic.auditing.checking import refuse_unread_model
from fairlogic.evaluation.binding import bind_lines
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, diagnose
from fairlogic.language.program import Program, load_program
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.options import ProtectionOptions, as_path
from fairlogic.protection.omissions import BY_HAND
from fairlogic.protection.testing import Subject
from fairlogic.protection.weakening import Change, on_inputs_of
from fairlogic.results.base import CheckResult
from fairlogic.results.protection import ProtectionResult


def protection(program: Program, request: Request, options: ProtectionOptions) -> ProtectionResult:
    """Plant harm in each group, under this policy and under the one that it is set against."""
    earlier = options.against
    if earlier is not None and not isinstance(earlier, Program):
        earlier = load_program(as_path(earlier))  # type: ignore[call-overload]
    new = _subject(program, request, in_parts=earlier is None)
    refuse_unread_model(new.loaded)
    baseline = new.baseline
    result = ProtectionResult(
        counts=baseline.counts,
        warnings=[*baseline.warnings, *_limits(new, baseline)],
        converged=baseline.converged,
        inputs=baseline.inputs,
        outcome=new.stakes[0].name,
        protection=new.protections(),
    )
    if earlier is None:
        return result
    assert isinstance(earlier, Program)
    try:
        change = Change(_subject(on_inputs_of(program, earlier), request, in_parts=False), new)
        weakened, diagnostics = list(change.weakenings()), list(change.doubts())
        if not weakened and not diagnostics:
            diagnostics = list(change.later_doubts())
    except InputError as failure:
        cause = failure.diagnostics[0]
        message = f"the earlier policy cannot be tested on this one's table and model: {cause.message}"
        weakened, diagnostics = (
            [],
            [diagnose(Code.NOT_COMPARED, message, cause.at, BY_HAND)],
        )
    if any(not own.before for own in weakened):
        diagnostics.append(diagnose(Code.EARLIER_FAILS, "the earlier policy fails on these rows as they are"))
    return replace(result, warnings=[*result.warnings, *diagnostics], weakened=weakened)


def _subject(program: Program, request: Request, in_parts: bool) -> Subject:
    loaded = bind_lines(load_policy(program, request, in_parts=in_parts, asks_later=True))
    if loaded.endpoint:
        # It is asked about the real rows, and about no others.
        loaded = loaded.with_real_answers()
    return Subject(loaded)


def _limits(subject: Subject, baseline: CheckResult) -> Iterator[Diagnostic]:
    for finding in baseline.findings:
        if finding.verdict == "fail":
            message = "this line fails with no harm at all, so nothing can be learned of the policy"
            hint = "test it on decisions that pass, with --data or --model"
            yield diagnose(Code.FAILS_ALREADY, message, finding.line.statement.span, hint)
    for line in subject.untried:
        message = "this line is about inputs that are made up, so harm to the real rows cannot fail it"
        yield diagnose(Code.NOT_TRIED, message, line.statement.span)
