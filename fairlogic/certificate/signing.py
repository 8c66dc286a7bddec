"""A certificate's signature: an in-toto statement about its files, in a DSSE envelope."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.folder import DOCUMENT, ENVELOPE, PAGES, PROOFS, Json, has_hash, text_hash
from fairlogic.language.diagnostics import Place, error, missing_package
from fairlogic.language.text_files import read_bytes

if TYPE_CHECKING:
    from securesystemslib.signer import Key, Signer

PASSWORD_VARIABLE = "FAIRLOGIC_KEY_PASSWORD"
_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_PREDICATE_TYPE = "urn:fairlogic:certificate"
_PREDICATE_KEYS = ("format", "title", "verdict", "created", "hashes")
_MOST_BYTES = 1 << 20
_KINDS = "use an Ed25519, ECDSA or RSA key"


def load_signer(path: Path) -> Signer:
    """The signer with the private key in a PEM file."""
    _require_extra()
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from securesystemslib.signer import CryptoSigner

    content = read_bytes(path, most=_MOST_BYTES)
    password = os.fsencode(os.environ.get(PASSWORD_VARIABLE, "")) if b"ENCRYPTED" in content else b""
    try:
        key = load_pem_private_key(content, password or None)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        if b"ENCRYPTED" in content:
            hint = f"set the variable {PASSWORD_VARIABLE} to its password"
            raise error("this key is encrypted, and could not be opened", Place(str(path)), hint) from None
        hint = "make one with   openssl genpkey -algorithm ed25519 -out key.pem"
        raise error("this is no private key in PEM form", Place(str(path)), hint) from None
    try:
        return CryptoSigner(key)
    except ValueError:
        raise error("this kind of key cannot sign a certificate", Place(str(path)), _KINDS) from None


def load_public_key(path: Path) -> Key:
    """The public key in a PEM file."""
    _require_extra()
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_public_key
    from securesystemslib.signer import SSlibKey

    content = read_bytes(path, most=_MOST_BYTES)
    try:
        return SSlibKey.from_crypto(load_pem_public_key(content))
    except (ValueError, UnsupportedAlgorithm):
        hint = "the signer makes one with   openssl pkey -in key.pem -pubout -out public.pem"
        raise error(
            "this is no Ed25519, ECDSA or RSA public key in PEM form", Place(str(path)), hint
        ) from None


def envelope_for(document: Json, contents: Mapping[str, bytes], signer: Signer) -> bytes:
    """The signed envelope for a certificate's files, which are given by name."""
    from securesystemslib.dsse import Envelope

    statement = {
        "_type": _STATEMENT_TYPE,
        "subject": [
            {"name": name, "digest": {"sha256": text_hash(content)}} for name, content in contents.items()
        ],
        "predicateType": _PREDICATE_TYPE,
        "predicate": {key: document[key] for key in _PREDICATE_KEYS},
    }
    envelope = Envelope(json.dumps(statement).encode(), _PAYLOAD_TYPE, {})
    envelope.sign(signer)
    return (json.dumps(envelope.to_dict(), indent=1) + "\n").encode()


def check_signature(folder: Path, key: Key | None, comparison: Comparison) -> str | None:
    """The identifier of `key`, if it signed the folder's files as they are now."""
    is_signed = (folder / ENVELOPE).is_file()
    if key is None:
        if is_signed:
            comparison.leave("signature", "it was not checked; pass --signer with the signer's public key")
        return None
    problem = _problem(folder, key) if is_signed else f"there is none, since {ENVELOPE} is missing"
    if problem:
        comparison.refute("signature", problem)
        return None
    return key.keyid


def _problem(folder: Path, key: Key) -> str | None:
    from securesystemslib.dsse import Envelope

    try:
        stored = json.loads(read_bytes(folder / ENVELOPE, most=_MOST_BYTES))
        envelope = Envelope(_decoded(stored["payload"]), stored["payloadType"], {})
        # A signature's `keyid` is only a hint, which an envelope may lack.
        if not any(_is_by(key, _decoded(own["sig"]), envelope.pae()) for own in stored["signatures"]):
            is_named = any(own.get("keyid") == key.keyid for own in stored["signatures"])
            return "it is broken" if is_named else "it was not made with the given key"
        statement = json.loads(envelope.payload)
        types = (envelope.payload_type, statement["_type"], statement["predicateType"])
        signed = {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]}
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return f"{ENVELOPE} is no envelope that can be read"
    if types != (_PAYLOAD_TYPE, _STATEMENT_TYPE, _PREDICATE_TYPE):
        return "it is about something other than a certificate"
    changed = [
        name
        for name in (DOCUMENT, *PAGES, PROOFS)
        if not (folder / name).is_file() or not has_hash(folder / name, signed.get(name))
    ]
    return f"it does not cover {', '.join(changed)} as found in the folder" if changed else None


def _decoded(text: str) -> bytes:
    """DSSE allows both alphabets of base64."""
    return base64.urlsafe_b64decode(text + "==")


def _is_by(key: Key, signature: bytes, content: bytes) -> bool:
    from securesystemslib.exceptions import UnverifiedSignatureError
    from securesystemslib.signer import Signature

    try:
        key.verify_signature(Signature(key.keyid, signature.hex()), content)
    except UnverifiedSignatureError:
        return False
    return True


def _require_extra() -> None:
    if not (find_spec("securesystemslib") and find_spec("cryptography")):
        raise missing_package("securesystemslib", "sign")
