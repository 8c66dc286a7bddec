"""`export`: a table's rule model as a points card, an SQL query or a Python function."""

from __future__ import annotations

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
    out = as_path(options.out)
    check_outputs(filter(None, [out]), request.input_files(program))
    result = exported(program, request, options.to)
    if not out:
        return result
    write_files({out: text_writer(result.text)}, request.input_files(program))
    return replace(result, files=[out])
