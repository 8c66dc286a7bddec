"""A certificate's files, and how they are read back."""

from __future__ import annotations

import hashlib
import json
import lzma
from pathlib import Path
from typing import Any

from fairlogic.language.diagnostics import InputError, Place, error
from fairlogic.language.text_files import read_bytes, read_text
from fairlogic.runtime.version import shipped

Json = dict[str, Any]

CERTIFICATE_FORMAT = 3
DOCUMENT = "certificate.json"
PROOFS = "proofs.json.xz"
ENVELOPE = "certificate.dsse.json"
PAGES = ("certificate.html", "certificate.md", "certificate.fl")
_MOST_PROOF_BYTES = 200_000_000


def text_hash(text: str | bytes) -> str:
    """The hash of some bytes, as a certificate writes it."""
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()


def has_hash(path: Path, stated: object) -> bool:
    """Whether one of a certificate's own files has this hash. Git may have changed a text's line ends."""
    content = read_bytes(path)
    as_written = content if path.name == PROOFS else content.replace(b"\r\n", b"\n")
    return stated in (text_hash(content), text_hash(as_written))


def digest(document: Json) -> str:
    """The hash of all that the document says, which is kept under its key `digest`."""
    return text_hash(
        json.dumps({key: value for key, value in document.items() if key != "digest"}, sort_keys=True)
    )


def read_document(folder: Path) -> Json:
    """The certificate's JSON document. Raises `InputError` if it cannot be read."""
    path = folder / DOCUMENT
    try:
        document = json.loads(read_text(path), parse_constant=int, parse_int=_whole_number)
    except (ValueError, RecursionError) as failure:
        if isinstance(failure, InputError):
            raise
        raise error(
            f"this is not JSON: {getattr(failure, 'msg', failure)}",
            Place(str(path), getattr(failure, "lineno", None)),
        ) from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise error("this is not a certificate: it has no `format`", Place(str(path)))
    if version > CERTIFICATE_FORMAT:
        message = (
            f"this certificate has format {version}, and this release reads up to format {CERTIFICATE_FORMAT}"
        )
        raise error(message, Place(str(path)), "upgrade fairlogic")
    found: Json = document
    return found


def _whole_number(text: str) -> int | float:
    """One too long for a real is infinite, which is a figure that can be compared."""
    return int(text) if len(text) < 300 else float(text)


def schema_breaches(document: Json) -> list[str]:
    """Where the document departs from its format's schema."""
    from jsonschema import Draft202012Validator

    schema = json.loads(read_text(shipped("schemas") / f"certificate-{document['format']}.schema.json"))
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
