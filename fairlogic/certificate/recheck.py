"""`recheck`: compares a certificate's hashes and pages, counts its figures again and checks its evidence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.exhibits.listing import EXHIBITS
from fairlogic.certificate.fingerprints import content_hash, files_hash, input_files
from fairlogic.certificate.folder import (
    CERTIFICATE_FORMAT,
    DOCUMENT,
    PAGES,
    PROOFS,
    Json,
    digest,
    file_hash,
    read_document,
    read_proofs,
    schema_breaches,
    text_hash,
)
from fairlogic.certificate.joint import joint_json, stored_values, with_joint_values
from fairlogic.certificate.pages import pages
from fairlogic.certificate.policy_text import check_policy
from fairlogic.certificate.privacy import Privacy
from fairlogic.certificate.sections.lines import recheck_lines
from fairlogic.certificate.sections.listing import SECTIONS
from fairlogic.certificate.sections.section import Audit, NotApplicable, Section
from fairlogic.certificate.signing import check_signature, load_public_key
from fairlogic.evaluation.binding import bind_lines
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import InputError, Source, error, raise_errors
from fairlogic.language.program import Program, parse_program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.loading.scorers import ModelScorer
from fairlogic.results.base import RowCounts
from fairlogic.results.certificates import RecheckResult

_CORRECTED = (
    "the certificate's hashes agree, so unless it was forged it rests on a result that this release has "
    "corrected; certify it again"
)


def recheck(place: Path, request: Request, signer: Path | None = None) -> RecheckResult:
    """Check the certificate in a folder against its data, its model and its signer's public key."""
    key = load_public_key(signer) if signer else None
    folder = place.parent if place.name == DOCUMENT else place
    document = read_document(folder)
    counts = RowCounts(0, 0, 0)
    if breaches := schema_breaches(document):
        return RecheckResult(counts, [], True, None, breaches)
    request = replace(request, context=replace(request.context, seed=document["seed"]))
    comparison = Comparison(document["format"])
    comparison.leave(
        "title, created, source, versions, with_rows and the names of files",
        "nothing but their author vouches for them",
    )
    signed_by = check_signature(folder, key, comparison)
    altered = list(_altered_files(document, folder))
    try:
        program = parse_program(Source("<the certified policy>", document["program"], folder.absolute()))
        check_policy(document, program, folder, comparison)
        comparison.differences += _changed_input_files(document, program, request)
        loaded = _loaded(program, request, document, comparison)
        comparison.differences += _changed_contents(document, loaded)
        is_intact = not altered and not comparison.differences
        counts = RowCounts.of(loaded.rows)
        privacy = Privacy(loaded.rows.table, document["with_rows"])
        _recheck_findings(
            Audit(bind_lines(loaded), request, privacy, document, read_proofs(folder), folder), comparison
        )
    except InputError as failure:
        is_intact = not altered and not comparison.differences
        doubts = [found for found in failure.diagnostics if found.is_doubt]
        if is_intact and not doubts:
            raise
        cause = (doubts or failure.diagnostics)[0]
        comparison.differences.append(f"nothing more could be counted: {cause.message}")
    if is_intact and comparison.differences and document["format"] < CERTIFICATE_FORMAT:
        comparison.differences.append(_CORRECTED)
    differences = [*comparison.differences, *altered]
    return RecheckResult(
        counts,
        [],
        True,
        certified=document["verdict"],
        differences=differences,
        proofs=comparison.proofs,
        unchecked=comparison.unchecked,
        signed_by=signed_by,
        requires_nothing=not document["requirements"],
    )


def _loaded(program: Program, request: Request, document: Json, comparison: Comparison) -> LoadedPolicy:
    """The certified policy, loaded.

    Before format 3 the favourable class and the order of a model's inputs could be guessed. Such a
    certificate states both, and is counted again with them.
    """
    if comparison.format > 2 or document["hashes"]["model"] is None:
        return load_policy(program, request)
    model = program.one(st.Model) or st.Model()
    try:
        loaded = load_policy(program, request)
        refusals = loaded.warnings
    except InputError as failure:
        refusals = list(failure.diagnostics)
    for found in refusals:
        if found.code is Code.INPUT_ORDER:
            comparison.leave("model_inputs", "their order was assumed, and the model does not name them")
            names = document.get("model_inputs") or found.data["columns"]
            model = replace(model, inputs=tuple(map(sx.Column, names)))
    if model != (program.one(st.Model) or st.Model()):
        loaded = load_policy(_with_model(program, model), request)
    elif any(found.severity == "error" for found in refusals):
        raise_errors(refusals)
    if isinstance(loaded.scorer, ModelScorer) and loaded.scorer.model.reading.is_side_unknown:
        comparison.leave("favourable", "it was assumed, and nothing in the policy confirms it")
        (favourable,) = document["favourable"] or [1]
        loaded = load_policy(_with_model(program, replace(model, favourable=sx.literal(favourable))), request)
    return loaded


def _with_model(program: Program, model: st.Model) -> Program:
    others = tuple(statement for statement in program.statements if not isinstance(statement, st.Model))
    return replace(program, statements=(*others, model), written=(model, *program.written))


def _recheck_findings(audit: Audit, comparison: Comparison) -> None:
    """Data that opens, but on which the certified policy is now refused, makes the certificate false."""
    try:
        if comparison.format > 1:
            audit = _with_joint_decisions(audit, comparison)
        recheck_lines(audit, comparison)
        for section in SECTIONS:
            _recheck_section(section, audit, comparison)
        if comparison.format > 1:
            _recheck_exhibits(audit, comparison)
    except InputError as failure:
        comparison.differences.append(f"it cannot be counted again: {failure.diagnostics[0].message}")


def _with_joint_decisions(audit: Audit, comparison: Comparison) -> Audit:
    """The audit of the stored scores, if the certificate is for joint decisions."""
    stated = audit.document["joint"]
    if stated is None:
        return audit
    values = stored_values(audit.proofs, audit.loaded)
    comparison.equal("joint", stated, joint_json(audit.loaded, values))
    comparison.leave("joint", "that no other decisions meet the policy at less cost")
    return replace(audit, loaded=with_joint_values(audit.loaded, values))


def _recheck_exhibits(audit: Audit, comparison: Comparison) -> None:
    document = audit.document
    if document["layout"] == "ll144" and (document["requirements"] or audit.loaded.has_model):
        comparison.refute("layout", "the summary for Local Law 144 would hide requirements or a model")
    for exhibit in EXHIBITS:
        exhibit(audit).recheck(document[exhibit.key], comparison)


def _recheck_section(kind: type[Section], audit: Audit, comparison: Comparison) -> None:
    stated = audit.document[kind.key]
    excuse = audit.document["not_run"].get(kind.key)
    if (stated is None) == (excuse is None):
        comparison.refute(kind.key, "it must be either given or listed in `not_run`")
        return
    try:
        section = kind(audit)
    except NotApplicable as reason:
        if stated is None:
            comparison.wording(f"not_run.{kind.key}", excuse, str(reason))
        else:
            comparison.refute(kind.key, f"it does not apply: {reason}")
        return
    if stated is None and comparison.format == 1 and section.is_new_since_format_1:
        comparison.leave(kind.key, "this release could add it; certify again")
    elif stated is None:
        comparison.refute(kind.key, f"it does apply, though the certificate says that {excuse:.200}")
    else:
        section.recheck(stated, comparison)


def _altered_files(document: Json, folder: Path) -> Iterator[str]:
    if digest(document) != document["digest"]:
        yield f"{DOCUMENT} was changed after it was made"
    try:
        expected = pages(document)
    except (InputError, AssertionError, ArithmeticError, LookupError, TypeError, ValueError):
        # No pages can be made of a document that was tampered with.
        expected = dict.fromkeys(PAGES, "")
    for name in (*PAGES, PROOFS):
        if not (folder / name).is_file():
            yield f"{name} is missing"
            continue
        content = (folder / name).read_bytes()
        if file_hash(name, content) != document["files"][name]:
            yield f"{name} was changed after it was made"
        elif (
            name in expected and text_hash(expected[name].encode(errors="replace")) != document["files"][name]
        ):
            yield f"{name} does not say what {DOCUMENT} does"


def _changed_input_files(document: Json, program: Program, request: Request) -> list[str]:
    changes = []
    for name, files in input_files(program, request).items():
        stated = document["inputs"][name]
        if stated["hashed"] == "files":
            is_absent = not files
        else:
            is_absent = name == "data" and request.data is None and not program.predicates
        if is_absent:
            place = ", ".join(stated["files"]) or "a data frame"
            hint = f"pass it as a file with --{name}"
            raise error(f"this needs the {name} that was certified, which was {place}", hint=hint)
        if stated["hashed"] == "files" and files_hash(files, document["format"]) != document["hashes"][name]:
            changes.append(f"the {name} has changed: {', '.join(map(str, files))} has another hash")
    return changes


def _changed_contents(document: Json, loaded: LoadedPolicy) -> list[str]:
    if (document["hashes"]["model"] is not None) != loaded.has_model:
        hint = "pass --model if it had one"
        raise error("the certificate is for a model, or none, and this run is not", hint=hint)
    changes = []
    for name in ("data", "model"):
        hashed = document["inputs"][name]["hashed"]
        stated = document["hashes"][name]
        if hashed != "files" and stated is not None and stated != content_hash(name, loaded):
            changes.append(f"the {name} has changed: its {hashed} hash differs")
    return changes
