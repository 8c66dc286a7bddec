"""The exhibit on other models that were put to the same policy."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.exhibits.exhibit import Exhibit
from fairlogic.certificate.exhibits.performance import overall_figures
from fairlogic.certificate.fingerprints import files_hash
from fairlogic.certificate.folder import Json
from fairlogic.commands.check import checked
from fairlogic.commands.compare.command import loaded_candidate
from fairlogic.language import statements as st
from fairlogic.language.printer import show
from fairlogic.loading.program_files import relative_path
from fairlogic.measures.findings import Finding, worst_result


class AlternativesExhibit(Exhibit):
    """Each one's verdict, its performance, and its worst group on each requirement."""

    key = "alternatives"

    def make(self) -> list[Json]:
        entries = []
        for name, model in self.audit.alternatives.items():
            figures = self._figures(name, model)
            is_file = isinstance(model, str | os.PathLike) and Path(model).exists()
            path = Path(str(model))
            entries.append(
                {
                    "name": name,
                    "file": relative_path(path, self.audit.folder) if is_file else None,
                    "hash": files_hash([path]) if is_file else None,
                    **figures,
                }
            )
        return entries

    def recheck(self, stated: list[Json], comparison: Comparison) -> None:
        for index, entry in enumerate(stated):
            path = f"{self.key}[{index}] ({entry['name']:.100})"
            file = self.audit.folder / entry["file"] if entry["file"] else None
            if file is None or not file.exists():
                where = f"is not at {file}" if file else "was in no file"
                comparison.leave(path, f"all its figures, since the model {where}")
            elif files_hash([file]) != entry["hash"]:
                comparison.refute(path, f"the model has changed: {file} has another hash")
            else:
                found = self._figures(entry["name"], file)
                comparison.keys(path, entry, found, found)

    def _figures(self, name: str, model: object) -> Json:
        audit = self.audit
        loaded = loaded_candidate(audit.loaded.program, replace(audit.request, model=model), name)
        result = checked(loaded, [line for line in loaded.lines if isinstance(line.statement, st.Require)])
        return {
            "verdict": result.verdict,
            **overall_figures(loaded),
            "requirements": list(map(_worst_case, result.findings)),
        }


def _worst_case(finding: Finding) -> Json:
    if not finding.results or finding.line.is_universal:
        return {"verdict": finding.verdict, "group": None, "value": None, "fewest_rows": 0}
    _, result = worst_result(finding)
    return {
        "verdict": finding.verdict,
        "group": show(result.group),
        "value": result.to_dict()["value"],
        "fewest_rows": result.thinnest_sample,
    }
