"""Ties the policy that a certificate holds, and counts with, to the hash of the policy that it names."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.fingerprints import files_hash, joint_hash
from fairlogic.certificate.folder import Json, text_hash
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, Source, error
from fairlogic.language.printer import show
from fairlogic.language.program import PSL_CONFIGS, Program, joined_program, load_program
from fairlogic.language.resources import shipped
from fairlogic.language.text_files import decoded, read_bytes
from fairlogic.loading.program_files import relative_path

# JSON holds text, and a hash is of bytes. This keeps every byte, and keeps UTF-8 readable.
_EVERY_BYTE = "surrogateescape"
# For each format, the ready policies that have changed since, as they then were.
_READY_POLICIES = Path(__file__).with_name("ready_policies")
_NOWHERE = sx.Text("")


def policy_record(program: Program, folder: Path) -> tuple[list[Json], str, Json]:
    """A certificate's `sources`, their hash, and what was hashed."""
    used = (found.span.source for found in program.statements if found.span)
    sources = dict.fromkeys([program.source, *(own for own in used if own.folder != shipped("models"))])
    files = []
    texts = []
    for source in sources:
        path = source.folder / Path(source.name).name
        content = source.text.encode()
        if path.is_file():
            content = read_bytes(path)
            files.append(relative_path(path, folder))
            if decoded(content, path) != source.text:
                raise error(f"{source.name} has changed since it was loaded", hint="load it again")
        texts.append({"name": path.name, "text": content.decode(errors=_EVERY_BYTE)})
    hashed = {"hashed": "files" if files else "content", "files": files}
    return texts, joint_hash([text_hash(_content(text)) for text in texts]), hashed


def check_policy(document: Json, program: Program, folder: Path, comparison: Comparison) -> None:
    """The policy's files need not travel with the certificate. Those that do must be unchanged."""
    files = [path for name in document["inputs"]["policy"]["files"] if (path := folder / name).is_file()]
    sources = document["sources"] if document["format"] > 1 else []
    hashes = [text_hash(_content(source)) for source in sources] or [document["hashes"]["policy"]]
    if joint_hash(hashes) != document["hashes"]["policy"]:
        comparison.refute("sources", "they do not have the policy's hash")
    if changed := [str(path) for path in files if files_hash([path]) not in hashes]:
        comparison.differences.append(f"the policy has changed: {', '.join(changed)} has another hash")
        return
    try:
        original = _original(sources, files, folder, document["format"])
    except InputError as failure:
        comparison.leave(
            "program", f"it cannot be tied to the policy's hash: {failure.diagnostics[0].message}"
        )
        return
    # A model that the caller gave takes the place of the policy's rules.
    with_rules = bool(program.all(st.Rule)) or document["hashes"]["model"] is None
    stated, hashed = (_terms(own, with_rules) for own in (program, original))
    for line in hashed - stated:
        comparison.refute("program", f"it lacks a line of the policy that was hashed: {line:.200}")
    for line in stated - hashed:
        comparison.refute("program", f"it has a line that the hashed policy does not: {line:.200}")


def _content(source: Json) -> bytes:
    try:
        return str(source["text"]).encode(errors=_EVERY_BYTE)
    except UnicodeEncodeError:
        return b""


def _original(sources: list[Json], files: list[Path], folder: Path, certificate_format: int) -> Program:
    """The policy that was hashed. A PSL config names files of its own, so it must be where it was."""
    if sources and not any(source["name"].lower().endswith(PSL_CONFIGS) for source in sources):
        texts = ((source["name"], decoded(_content(source), Path(source["name"]))) for source in sources)
        ready = {file.stem: file for file in (_READY_POLICIES / str(certificate_format)).glob("*.fl")}
        return joined_program([Source(name, text, folder) for name, text in texts], ready)
    if not files:
        raise error("the policy's file is not beside the certificate")
    return load_program(files[0])


def _terms(program: Program, with_rules: bool) -> Counter[str]:
    """A program's lines without their paths. The files that those name have hashes of their own."""
    data = program.one(st.Data) or st.Data(_NOWHERE)
    model = program.one(st.Model) or st.Model(_NOWHERE)
    statements: list[st.Statement] = [replace(data, path=_NOWHERE), replace(model, path=_NOWHERE)]
    for statement in program.statements:
        if isinstance(statement, st.SensitiveTerms) and statement.terms:
            statement = replace(statement, terms=_NOWHERE)
        is_about_files = isinstance(statement, st.Version | st.Data | st.Model | st.Predicate | st.PslOptions)
        if not is_about_files and (with_rules or not isinstance(statement, st.Rule)):
            statements.append(statement)
    return Counter(map(show, statements))
