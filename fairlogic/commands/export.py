"""`export`: a table's rule model as a points card, an SQL query, a Python function or PMML."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from fairlogic.data.output import check_outputs, text_writer, write_files
from fairlogic.export.exporting import FORMS, exported
from fairlogic.language.diagnostics import error, listing
from fairlogic.language.program import Program
from fairlogic.loading.request import Request
from fairlogic.options import ExportOptions, as_path
from fairlogic.results.learn import ExportResult


def export(program: Program, request: Request, options: ExportOptions) -> ExportResult:
    """Export the policy's rules, and write them to `out`."""
    if options.to not in FORMS:
        raise error(f"cannot export to `{options.to}`", hint=f"choose one of {listing(FORMS)}")
    reasons = [options.reason] if isinstance(options.reason, str) else options.reason
    pairs = reasons.items() if isinstance(reasons, Mapping) else (own.partition("=")[::2] for own in reasons)
    wordings = {name.strip(): text.strip() for name, text in pairs}
    if not all(wordings.values()) or (wordings and options.to != "pmml"):
        raise error(
            "`--reason` takes a column and its words, and is for `--to pmml`",
            hint='write   --reason "late=Too many late payments"',
        )
    out = as_path(options.out)
    check_outputs(filter(None, [out]), request.input_files(program))
    result = exported(program, request, options.to, wordings)
    if not out:
        return result
    write_files({out: text_writer(result.text)}, request.input_files(program))
    return replace(result, files=[out])
