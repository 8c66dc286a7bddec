"""`recheck`: verifies a certificate's signature, files and pages, and has its facts found again."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.fingerprints import has_same_libraries
from fairlogic.certificate.folder import (
    CERTIFICATE_FORMAT,
    DOCUMENT,
    PAGES,
    PROOFS,
    Json,
    digest,
    has_hash,
    read_document,
    schema_breaches,
    text_hash,
)
from fairlogic.certificate.pages import pages
from fairlogic.certificate.pages.verdicts import gives_verdict
from fairlogic.certificate.recount import Recount
from fairlogic.certificate.signing import check_signature, load_public_key
from fairlogic.certificate.upgrades import upgraded
from fairlogic.language.diagnostics import InputError, error
from fairlogic.language.text_files import read_bytes
from fairlogic.loading.request import Request
from fairlogic.results.base import RowCounts
from fairlogic.results.certificates import RecheckResult
from fairlogic.runtime.version import VERSION

_CORRECTED = (
    "the certificate's hashes agree, so unless it was forged it rests on a result that this release has "
    "corrected; certify it again"
)
_OTHER_WORDING = (
    "another release drew them; they have their hashes and the verdict, and --redraw makes fresh ones"
)


def recheck(
    place: Path, request: Request, signer: Path | None = None, redraw: Path | None = None
) -> RecheckResult:
    """Check the certificate in a folder against its data, its model and its signer's public key."""
    key = load_public_key(signer) if signer else None
    folder = place.parent if place.name == DOCUMENT else place
    stored = read_document(folder)
    if redraw and (redraw / DOCUMENT).exists():
        raise error(
            f"{redraw} holds a certificate, whose pages must stay as they are", hint="name another folder"
        )
    result = RecheckResult(RowCounts(0, 0, 0), [], True, None, schema_breaches(stored))
    if result.differences:
        return result
    document = upgraded(stored)
    is_own = (stored["format"], stored["versions"]["fairlogic"]) == (CERTIFICATE_FORMAT, VERSION)
    comparison = Comparison(is_own, is_own and has_same_libraries(document["versions"]))
    signed_by = check_signature(folder, key, comparison)
    if stored["format"] < CERTIFICATE_FORMAT:
        comparison.leave(f"the sentences and warnings in {DOCUMENT}")
    altered = list(_altered_files(stored, folder))
    if not altered:
        (_check_own_pages if is_own else _check_others_pages)(document, folder, comparison)
    request = replace(request, context=replace(request.context, seed=document["seed"]))
    recount = Recount(document, folder, request, comparison, is_intact=not altered, fills_in=bool(redraw))
    facts = recount.facts()
    if recount.is_intact and comparison.differences and not is_own:
        comparison.differences.append(_CORRECTED)
    differences = [*comparison.differences, *altered]
    return replace(
        result,
        counts=recount.counts,
        certified=document["verdict"],
        differences=differences,
        proofs=comparison.proofs,
        unchecked=comparison.unchecked,
        signed_by=signed_by,
        requires_nothing=not any(line["kind"] == "require" for line in document["requirements"]),
        has_own_wording=is_own,
        is_tied_to_hash=recount.is_tied,
        files=recount.redraw(facts, redraw) if redraw and not differences else (),
    )


def _altered_files(stored: Json, folder: Path) -> Iterator[str]:
    if digest(stored) != stored["digest"]:
        yield f"{DOCUMENT} was changed after it was made"
    for name in (*PAGES, PROOFS):
        if not (folder / name).is_file():
            yield f"{name} is missing"
        elif not has_hash(folder / name, stored["files"][name]):
            yield f"{name} was changed after it was made"


def _check_own_pages(document: Json, folder: Path, comparison: Comparison) -> None:
    """They must be the very pages that its facts give."""
    try:
        drawn = pages(document)
    except (InputError, AssertionError, AttributeError, ArithmeticError, LookupError, TypeError, ValueError):
        # No pages can be made of a document that was tampered with.
        drawn = {}
    for name in PAGES:
        if name not in drawn or not has_hash(folder / name, text_hash(drawn[name].encode(errors="replace"))):
            comparison.differences.append(f"{name} does not say what {DOCUMENT} does")


def _check_others_pages(document: Json, folder: Path, comparison: Comparison) -> None:
    """Another release's wording is not known, but its pages must give the verdict."""
    for name in PAGES:
        if gives_verdict(name, read_bytes(folder / name).decode(errors="replace"), document):
            comparison.leave(name, _OTHER_WORDING)
        else:
            comparison.differences.append(f"{name} does not give the verdict that {DOCUMENT} does")
