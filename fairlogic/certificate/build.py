"""`certify`: the verdict, and whichever of mining, search and verification apply, as one folder."""

from __future__ import annotations

import json
import lzma
import platform
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairlogic.certificate.exhibits.listing import EXHIBITS
from fairlogic.certificate.fingerprints import fingerprints
from fairlogic.certificate.folder import (
    CERTIFICATE_FORMAT,
    DOCUMENT,
    ENVELOPE,
    PAGES,
    PROOFS,
    Json,
    digest,
    text_hash,
)
from fairlogic.certificate.joint import joint_json, joint_values, with_joint_values
from fairlogic.certificate.pages import pages
from fairlogic.certificate.policy_text import policy_record
from fairlogic.certificate.privacy import Privacy
from fairlogic.certificate.sections.lines import lines_json
from fairlogic.certificate.sections.listing import SECTIONS
from fairlogic.certificate.sections.section import Audit, NotApplicable
from fairlogic.certificate.signing import envelope_for, load_signer
from fairlogic.commands import check
from fairlogic.commands.options import CertifyOptions
from fairlogic.data.output import Writer, check_outputs, write_files
from fairlogic.evaluation.binding import bind_lines
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show_all
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.program_files import portable_statements
from fairlogic.loading.request import Request
from fairlogic.results.certificates import CertifyResult
from fairlogic.runtime.version import VERSION

if TYPE_CHECKING:
    from securesystemslib.signer import Signer

_LIBRARIES = ("numpy", "polars", "xgboost", "lightgbm", "keras", "torch", "onnxruntime", "sklearn")


def certify(program: Program, request: Request, options: CertifyOptions, out: Path) -> CertifyResult:
    """Write a certificate into `out`. Only verification is timed, so all else can be counted again."""
    if out.is_file():
        raise error(f"cannot write into {out}: it is a file", hint="name a folder")
    _check_options(options)
    inputs = [*request.input_files(program), *filter(None, [options.sign])]
    check_outputs([out / name for name in (*PAGES, DOCUMENT, PROOFS, ENVELOPE)], inputs)
    signer = load_signer(options.sign) if options.sign else None
    seconds = request.context.seconds_left
    request = request.untimed()
    unbound = load_policy(program, request)
    loaded = bind_lines(unbound)
    check.refuse_unread_model(loaded)
    document = _heading(loaded, request, options, out)
    proofs: Json = {"conditions": []}
    if options.joint:
        values = joint_values(unbound, request)
        proofs["joint"] = values.tolist()
        document["joint"] = joint_json(loaded, values)
        loaded = with_joint_values(loaded, values)
    checked = check.checked(loaded, loaded.lines)
    proofs["requirements"] = [
        list(finding.proofs) for finding in checked.findings if finding.kind != "report"
    ]
    privacy = Privacy(loaded.rows.table, options.with_rows)
    audit = Audit(loaded, request, privacy, document, proofs, out, seconds, options.alternatives)
    document |= lines_json(checked, audit)
    for exhibit in EXHIBITS:
        document[exhibit.key] = exhibit(audit).make()
    document["not_run"] = {}
    for section in SECTIONS:
        try:
            document[section.key] = section(audit).make()
        except NotApplicable as reason:
            document[section.key] = None
            document["not_run"][section.key] = str(reason)
    document["versions"] = _versions()
    files = _write(document, proofs, out, signer)
    return CertifyResult(**vars(checked), files=files, signed_by=signer.public_key.keyid if signer else None)


def _check_options(options: CertifyOptions) -> None:
    if not isinstance(options.min_cell, int) or options.min_cell < 0:
        raise error(f"`min_cell` must be a whole number, 0 or more, not {options.min_cell}")
    if options.joint and options.alternatives:
        hint = "certify each of them, or leave out --joint"
        raise error(
            "an alternative decides each row alone, so it cannot stand beside joint decisions", hint=hint
        )
    if any(model is None for model in options.alternatives.values()):
        raise error("an alternative must be a model", hint='write   alternatives={"repaired": model}')


def _heading(loaded: LoadedPolicy, request: Request, options: CertifyOptions, folder: Path) -> Json:
    """What the certificate is, and what it is about."""
    sources, policy_hash, policy_input = policy_record(loaded.program, folder)
    record = fingerprints(loaded, request, folder)
    return {
        "format": CERTIFICATE_FORMAT,
        "title": options.title,
        "verdict": None,
        "created": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "seed": request.context.seed,
        "with_rows": options.with_rows,
        "source": options.source,
        "layout": options.layout,
        "min_cell": options.min_cell,
        "joint": None,
        "hashes": {"policy": policy_hash, **record["hashes"]},
        "inputs": {"policy": policy_input, **record["inputs"]},
        "sources": sources,
        "program": show_all(portable_statements(loaded.program, request, folder, with_model=True)),
    }


def _write(document: Json, proofs: Any, out: Path, signer: Signer | None) -> list[Path]:
    contents = {name: text.encode() for name, text in pages(document).items()}
    contents[PROOFS] = lzma.compress(json.dumps(proofs, separators=(",", ":")).encode())
    document["files"] = {name: text_hash(content) for name, content in contents.items()}
    document["digest"] = digest(document)
    contents[DOCUMENT] = (json.dumps(document, indent=1, allow_nan=False) + "\n").encode()
    if signer:
        contents[ENVELOPE] = envelope_for(document, contents, signer)
    writers: dict[Path, Writer] = {
        out / name: partial(Path.write_bytes, data=content) for name, content in contents.items()
    }
    write_files(writers)
    if not signer and (out / ENVELOPE).is_file():
        # It signed the files that were just replaced.
        (out / ENVELOPE).unlink()
    return list(writers)


def _versions() -> dict[str, str]:
    """Those of fairlogic, of Python, and of the libraries that this run loaded."""
    versions = {"fairlogic": VERSION, "python": platform.python_version()}
    for name in _LIBRARIES:
        if name in sys.modules:
            package = "scikit-learn" if name == "sklearn" else name
            versions[package] = getattr(sys.modules[name], "__version__", "")
    return versions
