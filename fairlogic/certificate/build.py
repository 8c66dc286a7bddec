"""`certify`: the verdict, and whichever of mining, search and verification apply, as one folder."""

from __future__ import annotations

import json
import lzma
import platform
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from fairlogic.certificate.fingerprints import fingerprints
from fairlogic.certificate.folder import CERTIFICATE_FORMAT, DOCUMENT, PAGES, PROOFS, Json, digest, text_hash
from fairlogic.certificate.pages import pages
from fairlogic.certificate.policy_text import policy_record
from fairlogic.certificate.privacy import Privacy
from fairlogic.certificate.sections.lines import lines_json
from fairlogic.certificate.sections.listing import SECTIONS
from fairlogic.certificate.sections.section import Audit, NotApplicable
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

_LIBRARIES = ("numpy", "polars", "xgboost", "lightgbm", "keras", "torch", "onnxruntime", "sklearn")


def certify(program: Program, request: Request, options: CertifyOptions, out: Path) -> CertifyResult:
    """Write a certificate into `out`. Only verification is timed, so all else can be counted again."""
    if out.is_file():
        raise error(f"cannot write into {out}: it is a file", hint="name a folder")
    check_outputs([out / name for name in (*PAGES, DOCUMENT, PROOFS)], request.input_files(program))
    seconds = request.context.seconds_left
    request = request.untimed()
    loaded = bind_lines(load_policy(program, request))
    document = _heading(loaded, request, options, out)
    checked = check.checked(loaded, loaded.lines)
    required = [finding for finding in checked.findings if finding.kind != "report"]
    proofs = {"requirements": [list(finding.proofs) for finding in required], "conditions": []}
    audit = Audit(loaded, request, Privacy(loaded.rows.table, options.with_rows), document, proofs, seconds)
    document |= lines_json(checked, audit)
    document["not_run"] = {}
    for section in SECTIONS:
        try:
            document[section.key] = section(audit).make()
        except NotApplicable as reason:
            document[section.key] = None
            document["not_run"][section.key] = str(reason)
    document["versions"] = _versions()
    return CertifyResult(**vars(checked), files=_write(document, proofs, out))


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
        "hashes": {"policy": policy_hash, **record["hashes"]},
        "inputs": {"policy": policy_input, **record["inputs"]},
        "sources": sources,
        "program": show_all(portable_statements(loaded.program, request, folder, with_model=True)),
    }


def _write(document: Json, proofs: Any, out: Path) -> list[Path]:
    contents = {name: text.encode() for name, text in pages(document).items()}
    contents[PROOFS] = lzma.compress(json.dumps(proofs, separators=(",", ":")).encode())
    document["files"] = {name: text_hash(content) for name, content in contents.items()}
    document["digest"] = digest(document)
    contents[DOCUMENT] = (json.dumps(document, indent=1, allow_nan=False) + "\n").encode()
    writers: dict[Path, Writer] = {
        out / name: partial(Path.write_bytes, data=content) for name, content in contents.items()
    }
    write_files(writers)
    return list(writers)


def _versions() -> dict[str, str]:
    """Those of fairlogic, of Python, and of the libraries that this run loaded."""
    versions = {"fairlogic": VERSION, "python": platform.python_version()}
    for name in _LIBRARIES:
        if name in sys.modules:
            package = "scikit-learn" if name == "sklearn" else name
            versions[package] = getattr(sys.modules[name], "__version__", "")
    return versions
