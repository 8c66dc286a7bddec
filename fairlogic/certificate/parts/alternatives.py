"""The part on other models that were put to the same policy."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairlogic.auditing.checking import checked
from fairlogic.auditing.comparing import loaded_candidate
from fairlogic.certificate.answers import answers_of, is_random, is_replayable, replayed
from fairlogic.certificate.comparison import Comparison, MayDiffer, Signed
from fairlogic.certificate.evidence import stored_proof
from fairlogic.certificate.fingerprints import files_hash
from fairlogic.certificate.folder import Json
from fairlogic.certificate.parts.figures import counted_figure
from fairlogic.certificate.parts.part import Part
from fairlogic.certificate.parts.performance import EVERYONE, figures_by_group, no_figures
from fairlogic.certificate.suppression import Figure, Rank
from fairlogic.language import statements as st
from fairlogic.language.printer import show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.program_files import relative_path
from fairlogic.measures.findings import Finding, worst, worst_result


def alternatives_record(models: Mapping[str, object], folder: Path) -> list[Json]:
    """Each alternative's name and, if it is in a file, that file and its hash."""
    files = {name: _file_of(model) for name, model in models.items()}
    return [
        {"name": name, "file": file and relative_path(file, folder), "hash": file and files_hash([file])}
        for name, file in files.items()
    ]


def alternatives_found(stated: list[Json], folder: Path) -> list[Json]:
    """The same record, as far as the files that it names bear it out."""
    entries = []
    for entry in stated:
        file = _stated_file(entry, folder)
        file_hash = files_hash([file]) if file else entry["file"] and Signed(entry["hash"])
        entries.append({"name": Signed(entry["name"]), "file": Signed(entry["file"]), "hash": file_hash})
    return entries


class AlternativesPart(Part):
    """Each one's verdict, its performance, and its worst group on each requirement."""

    name = "alternatives"

    def make(self) -> Json:
        entries = []
        self.audit.proofs[self.name] = stored = []
        for name, model in self.audit.alternatives.items():
            loaded = self._loaded(name, model)
            stored.append(answers_of(loaded) if _file_of(model) is None or is_random(loaded) else None)
            entries.append(self._facts(name, loaded))
        return {self.name: entries}

    def find_again(self, stated: Json, comparison: Comparison) -> Json:
        audit = self.audit
        entries: list[Any] = []
        models = stated["inputs"][self.name]
        if stored_proof(audit.proofs, self.name, len(models)) is not None:
            comparison.refute(self.name, "the file of proofs has the answers of one more")
        for index, (model, entry) in enumerate(zip(models, stated[self.name], strict=False)):
            if answers := stored_proof(audit.proofs, self.name, index):
                comparison.leave(f"that the answers stored for {self.name}[{index}] are its own")
                entries.append(self._from_answers(model["name"], answers, entry))
            elif file := _stated_file(model, audit.folder):
                entries.append(self._facts(model["name"], self._loaded(model["name"], file)))
            elif model["file"] is None and comparison.is_same_release:
                entries.append(None)
            else:
                entries.append(MayDiffer(None, "all its figures, since the model is not at hand"))
        return {self.name: entries + [None] * (len(models) - len(entries))}

    def _loaded(self, name: str, model: object) -> LoadedPolicy:
        loaded = self.audit.loaded
        other = loaded_candidate(loaded.program, replace(self.audit.request, model=model), name)
        return replace(other, min_cell=loaded.min_cell)

    def _facts(self, name: str, loaded: LoadedPolicy) -> Json:
        result = checked(loaded, [line for line in loaded.lines if isinstance(line.statement, st.Require)])
        ((figures, results),) = figures_by_group(loaded, EVERYONE) or [(no_figures(), ())]
        entry = {"name": name, "verdict": result.verdict, **figures}
        entry["requirements"] = [self._worst_case(finding, name) for finding in result.findings]
        self.audit.figures.all.append(counted_figure(entry, results, Rank.OVERALL_LINE, name))
        return entry

    def _worst_case(self, finding: Finding, name: str) -> Json:
        entry: Json = {"verdict": finding.verdict, "group": None, "value": None}
        if not finding.results or finding.line.is_universal:
            self.audit.figures.all.append(counted_figure(entry, (), Rank.DETAIL, name))
            return entry
        _, result = worst_result(finding)
        entry |= {"group": show(result.group), "value": result.to_dict()["value"]}
        figure = counted_figure(entry, [result], Rank.REQUIREMENT, name)
        is_against_few = result.disclosure.has_small_peer and result.disclosure.value != result.value
        self.audit.figures.all.append(Figure(entry, Rank.DETAIL, 1) if is_against_few else figure)
        return entry

    def _from_answers(self, name: str, answers: Any, stated: Json) -> Json:
        """Its facts, as far as its answers for the rows settle them. A doubt may have needed more."""
        loaded = self.audit.loaded
        entry = self._facts(name, replayed(loaded, answers))
        counted = iter(entry["requirements"])
        lines = [line for line in loaded.lines if isinstance(line.statement, st.Require)]
        cases = []
        verdicts = []
        for line, own in zip(lines, stated["requirements"], strict=False):
            case = next(counted) if is_replayable(line) else Signed(own)
            if isinstance(case, dict) and case["verdict"] != own["verdict"] == "inconclusive":
                case["verdict"] = Signed("inconclusive")
            cases.append(case)
            verdicts += [own["verdict"]] if line.penalty is None else []
        entry["requirements"] = cases + [None] * (len(lines) - len(cases))
        entry["verdict"] = worst(verdicts)
        return entry


def _file_of(model: object) -> Path | None:
    return Path(model) if isinstance(model, str | os.PathLike) and Path(model).exists() else None


def _stated_file(entry: Json, folder: Path) -> Path | None:
    return _file_of(folder / entry["file"]) if entry["file"] else None
