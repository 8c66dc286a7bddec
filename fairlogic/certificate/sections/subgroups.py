"""The section on the worst subgroups."""

from __future__ import annotations

import re

from fairlogic.certificate.comparison import Comparison, are_close
from fairlogic.certificate.folder import Json
from fairlogic.certificate.sections.lines import compare_rows
from fairlogic.certificate.sections.section import Audit, NotApplicable, Section
from fairlogic.commands.check import checked
from fairlogic.commands.mine import mined
from fairlogic.commands.options import MineOptions
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError, raise_errors
from fairlogic.language.lines import lower_line
from fairlogic.language.parser import parse_expression

_LISTED = 5


class SubgroupsSection(Section):
    key = "subgroups"

    def __init__(self, audit: Audit) -> None:
        super().__init__(audit)
        if not audit.loaded.attributes:
            raise NotApplicable("the policy names no sensitive attribute")
        try:
            self._mined = mined(audit.loaded, MineOptions(top=_LISTED)).to_dict()
        except InputError as failure:
            raise NotApplicable(failure.diagnostics[0].message) from None

    def make(self) -> Json:
        return {
            key: self._mined[key] for key in ("measure", "support", "depth", "searched", "optimal", "groups")
        }

    def recheck(self, stated: Json, comparison: Comparison) -> None:
        found = self.make()
        comparison.keys(self.key, stated, found, ["measure", "support"])
        listed = {group["group"]: group for group in found["groups"]}
        for index, group in enumerate(stated["groups"]):
            self._recheck_group(f"{self.key}.groups[{index}]", group, listed.get(group["group"]), comparison)
        if stated["searched"] != found["searched"] or list(listed) != [
            own["group"] for own in stated["groups"]
        ]:
            comparison.leave(self.key, "which subgroups were searched, and which follow the first")
        largest = _largest_gap(stated)
        own_largest = _largest_gap(found)
        if own_largest > largest and not are_close(largest, own_largest):
            larger = f"{found['groups'][0]['group']:.100} has a larger gap than the first"
            is_claimed = stated["optimal"] and (stated["depth"] or 0) in (0, found["depth"])
            (comparison.refute if is_claimed else comparison.leave)(self.key, larger)
        elif stated["optimal"] and (not found["optimal"] or stated["depth"] != found["depth"]):
            comparison.leave(self.key, "that no gap is larger than the first")
        elif found["optimal"] and not stated["optimal"]:
            comparison.leave(self.key, "that its search was unfinished; this release's finds no larger gap")

    def _recheck_group(
        self, path: str, stated: Json, mined_again: Json | None, comparison: Comparison
    ) -> None:
        found = mined_again or self._measured(stated["group"])
        compare_rows(path, stated, found, comparison)
        comparison.value(path, stated, found)
        if mined_again and not (comparison.format == 1 and self.audit.loaded.rows.weighting):
            comparison.interval(path, stated, found, is_simulated=True)
        else:
            comparison.other_interval(path, stated, found)
        excludes_zero = (stated["low"] or 0) > 0 or (stated["high"] or 0) < 0
        comparison.equal(f"{path}.significant", stated["significant"], excludes_zero)
        if not re.fullmatch(r"subgroup\d+", stated["name"]):
            comparison.refute(path, "it has a name that `certify` does not give")

    def _measured(self, group: str) -> Json:
        """The gap of one stated group."""
        loaded = self.audit.loaded
        binder = loaded.binder()
        scope = st.Scope((sx.Loop("g", (sx.Braces((parse_expression(group),)),)),))
        line = lower_line(st.Report((parse_expression(MineOptions.measure),), scope), binder)
        raise_errors(binder.diagnostics)
        (finding,) = checked(loaded, [line]).findings
        return finding.results[0].to_dict()


def _largest_gap(section: Json) -> float:
    return float(abs(section["groups"][0]["value"] or 0)) if section["groups"] else -1.0
