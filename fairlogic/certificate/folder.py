"""A certificate's files: written together, and read back with their format checked."""

from __future__ import annotations

import json
import lzma
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fairlogic.certificate.pages import pages
from fairlogic.data.output import Writer, check_outputs, write_files
from fairlogic.language.diagnostics import InputError, Place, error
from fairlogic.language.program import Program
from fairlogic.language.resources import shipped
from fairlogic.language.text_files import read_bytes, read_text
from fairlogic.workflows.certify import CERTIFICATE_FORMAT, Certifying, gather
from fairlogic.workflows.fingerprints import text_hash
from fairlogic.workflows.request import Request
from fairlogic.workflows.results import CheckResult
from fairlogic.workflows.sections import Json

DOCUMENT, PROOFS = "certificate.json", "proofs.json.xz"
PAGES = ("certificate.html", "certificate.md", "certificate.fl")
_MOST_PROOF_BYTES = 200_000_000


@dataclass(frozen=True, repr=False)
class CertifyResult(CheckResult):
    files: Sequence[Path] = ()

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "files": list(map(str, self.files))}


def digest(document: Json) -> str:
    return text_hash(
        json.dumps({key: value for key, value in document.items() if key != "digest"}, sort_keys=True)
    )


def certify(program: Program, request: Request, asked: Certifying, out: Path) -> CertifyResult:
    if out.is_file():
        raise error(f"cannot write into {out}: it is a file", hint="name a folder")
    check_outputs([out / name for name in (*PAGES, DOCUMENT, PROOFS)], request.input_files(program))
    evidence = gather(program, request, asked, out)
    contents = {name: text.encode() for name, text in pages(evidence.document).items()}
    contents[PROOFS] = lzma.compress(json.dumps(evidence.proofs, separators=(",", ":")).encode())
    document = {
        **evidence.document,
        "files": {name: text_hash(content) for name, content in contents.items()},
    }
    document["digest"] = digest(document)
    contents[DOCUMENT] = (json.dumps(document, indent=1, allow_nan=False) + "\n").encode()
    writers: dict[Path, Writer] = {
        out / name: partial(Path.write_bytes, data=own) for name, own in contents.items()
    }
    write_files(writers)
    checked = evidence.checked
    return CertifyResult(
        checked.counts,
        checked.warnings,
        checked.converged,
        checked.findings,
        checked.favourable,
        list(writers),
        inputs=checked.inputs,
    )


def read_document(folder: Path) -> Json:
    path = folder / DOCUMENT
    try:
        document = json.loads(read_text(path), parse_constant=int)
    except (ValueError, RecursionError) as failure:
        if isinstance(failure, InputError):
            raise
        raise error(
            f"this is not JSON: {getattr(failure, 'msg', failure)}",
            Place(str(path), getattr(failure, "lineno", None)),
        ) from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int:
        raise error("this is not a certificate: it has no `format`", Place(str(path)))
    if version > CERTIFICATE_FORMAT:
        message = (
            f"this certificate has format {version}, and this release reads up to format {CERTIFICATE_FORMAT}"
        )
        raise error(message, Place(str(path)), "upgrade fairlogic")
    found: Json = document
    return found


def schema_breaches(document: Json) -> list[str]:
    from jsonschema import Draft202012Validator

    schema = json.loads(read_text(shipped("schemas") / f"certificate-{CERTIFICATE_FORMAT}.schema.json"))
    breaches = Draft202012Validator(schema).iter_errors(document)
    return [
        f"{found.json_path.removeprefix('$.')} breaks the schema: {found.message:.200}" for found in breaches
    ]


def read_proofs(folder: Path) -> Any:
    """None if they cannot be read."""
    try:
        return json.loads(
            lzma.LZMADecompressor(memlimit=_MOST_PROOF_BYTES).decompress(
                read_bytes(folder / PROOFS), _MOST_PROOF_BYTES
            )
        )
    except (lzma.LZMAError, ValueError, RecursionError):
        return None
