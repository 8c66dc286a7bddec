"""`recheck`: compares a certificate's hashes, counts its figures again and checks its proofs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairlogic.certificate.claims import Claims
from fairlogic.certificate.folder import (
    DOCUMENT,
    PAGES,
    PROOFS,
    digest,
    read_document,
    read_proofs,
    schema_breaches,
)
from fairlogic.certificate.pages import pages
from fairlogic.language import statements as st
from fairlogic.language.diagnostics import Diagnostic, InputError, Source, counted, error, warning
from fairlogic.language.printer import comment
from fairlogic.language.program import Program, parse_program
from fairlogic.measures.findings import Finding, Verdict, worst
from fairlogic.runtime.version import VERSION
from fairlogic.workflows.certify import definitions
from fairlogic.workflows.check import judged
from fairlogic.workflows.fingerprints import content_hash, files_hash, input_files, text_hash
from fairlogic.workflows.request import Request
from fairlogic.workflows.requirements import bind_lines
from fairlogic.workflows.results import Result, RowCounts
from fairlogic.workflows.sections import Json, NotApplicable, Sections
from fairlogic.workflows.study import Study, open_study

# A network's last digits differ between machines.
_TOLERANCE = 1e-6
# Not findings, but words about them, which a later release may put otherwise; the digest covers them.
_WORDING = ("line", "sentence", "heading", "reason", "notes")


@dataclass(frozen=True, repr=False)
class RecheckResult(Result):
    """The verdict is on the certificate. `certified` is what the certificate says of the policy."""

    certified: str | None
    differences: Sequence[str]
    proofs: int = 0

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.differences else "pass"

    @property
    def summary(self) -> str:
        if self.differences:
            return f"fail: the certificate does not hold; {counted(len(self.differences), 'difference')}"
        checked = f"{self.counts} counted again, {counted(self.proofs, 'proof')} checked"
        return f"pass: the certificate is true, and its own verdict is {self.certified}; {checked}"

    @property
    def text(self) -> str:
        return "".join(comment(difference) + "\n" for difference in self.differences[:100])

    def to_dict(self) -> dict[str, Any]:
        return {
            **super().to_dict(),
            "certified": self.certified,
            "differences": list(self.differences),
            "proofs": self.proofs,
        }

    def __str__(self) -> str:
        return super().__str__() + self.text


def recheck(place: Path, request: Request) -> RecheckResult:
    folder = place.parent if place.name == DOCUMENT else place
    document, notes = read_document(folder), list[Diagnostic]()
    if breaches := schema_breaches(document):
        return RecheckResult(RowCounts(0, 0, 0), notes, True, None, breaches)
    result = RecheckResult(RowCounts(0, 0, 0), notes, True, document["verdict"], [])
    own, request = list(_own_files(document, folder, notes)), replace(request, seed=document["seed"])
    changed: list[str] = []
    try:
        program = parse_program(Source("<the certified policy>", document["program"], folder.absolute()))
        changed = list(_input_files(document, folder, program, request))
        study = open_study(program, request)
        claims = Claims(study, read_proofs(folder))
        changed += [
            *_contents(document, study),
            *_figures(document, Sections(study, request, document["with_rows"]), claims),
        ]
    except InputError as failure:
        if not (own or changed):
            raise
        return replace(
            result,
            differences=[*changed, *own, f"nothing could be counted: {failure.diagnostics[0].message}"],
        )
    return replace(
        result, counts=RowCounts.of(study.rows), differences=[*changed, *own], proofs=claims.checked
    )


def _own_files(document: Json, folder: Path, notes: list[Diagnostic]) -> Iterator[str]:
    if digest(document) != document["digest"]:
        yield f"{DOCUMENT} was changed after it was made"
    try:
        expected = pages(document) if document["versions"]["fairlogic"] == VERSION else {}
    except (InputError, AssertionError, ArithmeticError, LookupError, TypeError, ValueError):
        # No pages can be made of a document that was tampered with.
        expected = dict.fromkeys(PAGES, "")
    if not expected:
        notes.append(warning("another release made the pages, so they are compared only with their hashes"))
    for name in (*PAGES, PROOFS):
        if not (folder / name).is_file():
            yield f"{name} is missing"
            continue
        content = (folder / name).read_bytes()
        # Git may have changed the line ends.
        content = content if name == PROOFS else content.replace(b"\r\n", b"\n")
        if text_hash(content) != document["files"][name]:
            yield f"{name} was changed after it was made"
        elif name in expected and expected[name].encode() != content:
            yield f"{name} does not say what {DOCUMENT} does"


def _input_files(document: Json, folder: Path, program: Program, request: Request) -> Iterator[str]:
    """The policy's own file need not travel with the certificate, which holds its text."""
    policy = [folder / name for name in document["inputs"]["policy"]["files"]]
    found = {**input_files(program, request), "policy": [path for path in policy if path.is_file()]}
    for name, files in found.items():
        kind, given = document["inputs"][name]["hashed"], getattr(request, name, None)
        is_absent = (
            not files if kind == "files" else given is None and name == "data" and not program.predicates
        )
        if is_absent and name != "policy":
            place = ", ".join(document["inputs"][name]["files"]) or "a data frame"
            raise error(
                f"this needs the {name} that was certified, which was {place}",
                hint=f"pass it as a file with --{name}",
            )
        if kind == "files" and files and files_hash(files) != document["hashes"][name]:
            yield f"the {name} has changed: {', '.join(map(str, files))} has another hash"


def _contents(document: Json, study: Study) -> Iterator[str]:
    if (document["hashes"]["model"] is not None) != study.has_model:
        raise error(
            "the certificate is for a model, or none, and this run is not", hint="pass --model if it had one"
        )
    for name in ("data", "model"):
        if (
            document["inputs"][name]["hashed"] in ("content", "answers")
            and content_hash(name, study) != document["hashes"][name]
        ):
            yield f"the {name} has changed: its {document['inputs'][name]['hashed']} hash differs"


def _figures(document: Json, sections: Sections, claims: Claims) -> Iterator[str]:
    study, lines = sections.study, bind_lines(sections.study)
    required = [line for line in lines if isinstance(line.statement, st.Require)]
    if len(required) != len(document["requirements"]):
        yield "requirements: the certificate does not have one for each line of its policy"
        return
    settled: dict[int, Finding] = {}
    for index, (line, entry) in enumerate(zip(required, document["requirements"], strict=True)):
        if line.is_universal and line.population == "inputs" and entry["basis"] != "enumerated":
            settled[id(line)], doubts = claims.requirement(index, line, entry, sections)
            yield from (f"requirements[{index}]: {doubt}" for doubt in doubts)
    counts, _, converged, counted_findings = judged(
        study, [line for line in lines if id(line) not in settled], sections.request
    )
    rest = iter(counted_findings)
    findings = [settled.get(id(line)) or next(rest) for line in lines]
    again: Json = {
        "verdict": worst(found.verdict for found in findings if found.kind == "require")
        if converged
        else "inconclusive",
        **counts.to_dict(),
        "favourable": list(study.favourable),
        "definitions": definitions(study.program),
        "requirements": [sections.line(found) for found in findings if found.kind != "report"],
        "reports": [sections.line(found) for found in findings if found.kind == "report"],
    }
    for name, make in (("subgroups", sections.subgroups), ("search", sections.search)):
        try:
            again[name] = make()
        except NotApplicable:
            again[name] = None
    if document["verification"]:
        again["verification"], doubts = claims.verification(document["verification"], sections)
        yield from (f"verification: {doubt}" for doubt in doubts)
    for key, value in again.items():
        yield from _differences(key, document[key], value)


def _differences(path: str, stated: Any, found: Any) -> Iterator[str]:
    if isinstance(stated, dict) and isinstance(found, dict):
        name = f" ({found['group']})" if "group" in found else ""
        for key in (key for key in stated if key not in _WORDING):
            is_near = (
                key == "exact"
                and stated["value"] != found["value"]
                and not any(_differences("", stated["value"], found["value"]))
            )
            yield from () if is_near else _differences(f"{path}{name}.{key}", stated[key], found.get(key))
    elif isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        for index, pair in enumerate(zip(stated, found, strict=True)):
            yield from _differences(f"{path}[{index}]", *pair)
    elif stated != found and not (
        isinstance(stated, float)
        and isinstance(found, float)
        and math.isclose(stated, found, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE / 100)
    ):
        yield f"{path}: the certificate says {stated!s:.100}, but it is {found!s:.100}"
