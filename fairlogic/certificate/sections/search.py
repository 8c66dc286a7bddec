"""The section on individuals: how many real rows depend on a sensitive column, and what a search found."""

from __future__ import annotations

from fairlogic.certificate.comparison import Comparison, holds_value
from fairlogic.certificate.evidence import breaks
from fairlogic.certificate.folder import Json
from fairlogic.certificate.sections.section import Audit, Section
from fairlogic.commands.options import SearchOptions
from fairlogic.commands.search import is_rate_exact, rate_on_rows, searched
from fairlogic.language import syntax as sx
from fairlogic.language.printer import show

_QUERIES = 50_000
_KEYS = ("question", "rate", "baseline", "rules", "rules_over", "found", "queries")


class SearchSection(Section):
    key = "search"

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit)
        self._probe = audit.sensitive_probe()

    def make(self) -> Json:
        audit = self.audit
        result = searched(audit.loaded, audit.request, SearchOptions(queries=_QUERIES))
        if result.is_interrupted:
            raise KeyboardInterrupt
        found = result.to_dict()
        examples = [*(result.examples if audit.privacy.with_rows else ()), *result.made_up]
        notes = [note for note in result.warnings if note not in audit.loaded.warnings]
        return {
            **{key: found[key] for key in _KEYS},
            "examples": audit.privacy.examples([example.pair for example in examples]),
            "notes": [f"{note.message}; {note.hint}".removesuffix("; ") for note in notes],
        }

    def recheck(self, stated: Json, comparison: Comparison) -> None:
        probe = self._probe
        comparison.equal(f"{self.key}.question", stated["question"], show(probe.node))
        self._recheck_rate(stated["rate"], comparison)
        for index, example in enumerate(stated["examples"]):
            if not breaks(example, sx.Not(probe.node), probe.loaded):
                comparison.refute(f"{self.key}.examples[{index}]", "the model does not repeat it")
        if probe.doubt and not any(probe.doubt in note for note in stated["notes"]):
            comparison.refute(f"{self.key}.notes", f"they do not say that {probe.doubt}")
        comparison.leave(
            self.key, "`found`, `queries`, `baseline`, `rules` and `notes` come from a random search"
        )

    def _recheck_rate(self, stated: Json, comparison: Comparison) -> None:
        path = f"{self.key}.rate"
        found = rate_on_rows(self._probe).to_dict()
        if is_rate_exact(self._probe):
            comparison.keys(path, stated, found, ["value", "rows"])
            is_old_method = comparison.format == 1 and self.audit.loaded.rows.weighting is not None
            (comparison.other_interval if is_old_method else comparison.interval)(path, stated, found)
        elif (
            holds_value(found, stated["low"])
            or holds_value(found, stated["high"])
            or holds_value(stated, found["value"])
        ):
            comparison.leave(
                path, "it is of a random part of the rows, and agrees with another within chance"
            )
        else:
            comparison.keys(path, stated, found, ["value"])
