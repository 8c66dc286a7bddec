"""`certify`: the verdict, and whichever of mining, search and verification apply, as one folder."""

from __future__ import annotations

from collections.abc import Mapping

from fairlogic.certificate.build import write_certificate
from fairlogic.language.diagnostics import error
from fairlogic.language.program import Program
from fairlogic.loading.request import Request
from fairlogic.options import CertifyOptions
from fairlogic.results.certificates import CertifyResult


def certify(program: Program, request: Request, options: CertifyOptions) -> CertifyResult:
    """Write a certificate into the folder `out`."""
    if not isinstance(options.alternatives, Mapping | None):
        raise error("`alternatives` must give each model a name", hint='write   {"repaired": model}')
    for name in ("title", "source", "period", "owner", "conditions"):
        text = getattr(options, name)
        if not isinstance(text, str) and (text is not None or name == "title"):
            raise error(f"`{name}` must be text, not {text!r:.50}")
    if options.joint and options.alternatives:
        hint = "certify each of them, or leave out --joint"
        raise error(
            "an alternative decides each row alone, so it cannot stand beside joint decisions", hint=hint
        )
    if any(model is None for model in (options.alternatives or {}).values()):
        raise error("an alternative must be a model", hint='write   alternatives={"repaired": model}')
    return write_certificate(program, request, options, layout="certificate")
