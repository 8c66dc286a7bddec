"""`ll144`: from a spreadsheet to the summary of a bias audit under NYC Local Law 144."""

from __future__ import annotations

from dataclasses import replace

from fairlogic.bias_audit.policy import AuditPolicy
from fairlogic.bias_audit.selection import (
    BLANKS,
)
from fairlogic.certificate.build import write_certificate
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    diagnose,
    error,
)
from fairlogic.loading.request import Request
from fairlogic.options import BiasAuditOptions, CertifyOptions
from fairlogic.results.certificates import BiasAuditResult, CertifyResult

_TITLE = "Summary of a bias audit under NYC Local Law 144"


def ll144(request: Request, audit: BiasAuditOptions) -> BiasAuditResult:
    """Write the summary of a table in the folder `out`."""
    if audit.blanks not in (None, *BLANKS):
        raise error(f"--blanks is {' or '.join(BLANKS)}, not {audit.blanks}")
    policy = AuditPolicy.of(audit)
    options = CertifyOptions(
        out=audit.out,
        title=_TITLE,
        source=policy.source,
        period=audit.period,
        min_cell=audit.min_cell,
        sign=audit.sign,
    )
    try:
        result = write_certificate(policy.program, request, options, layout="ll144")
    except InputError as failure:
        raise InputError(*map(policy.with_flags, failure.diagnostics)) from None
    # The summary counts those of an unknown category apart, as the law asks.
    warnings = [own for own in result.warnings if own.code not in (Code.UNLIKE_ROWS, Code.REDEFINED)]
    warnings = [*policy.warnings, *warnings, *_small_cell_warnings(result, audit)]
    return replace(BiasAuditResult(**vars(result)), warnings=warnings)


def _small_cell_warnings(result: CertifyResult, audit: BiasAuditOptions) -> list[Diagnostic]:
    sizes = [own.people for finding in result.findings for own in finding.results]
    sizes += [group.people for finding in result.findings for group in finding.excluded]
    few = CertifyOptions.min_cell
    if audit.min_cell or not any(0 < size < few for size in sizes):
        return []
    message = f"the summary shows the outcomes of categories with fewer than {few} people, as the law asks"
    return [diagnose(Code.SMALL_CELLS_SHOWN, message, hint=f"--min-cell {few} hides them")]
