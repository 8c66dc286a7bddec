"""The exhibits on proxies and on the drivers of gaps.

Both are estimated on random draws, so another release may come to figures a little apart from those stated.
"""

from __future__ import annotations

from fairlogic.certificate.comparison import Comparison, are_close
from fairlogic.certificate.exhibits.exhibit import Exhibit
from fairlogic.certificate.folder import Json
from fairlogic.commands.explain.drivers import drivers_of
from fairlogic.commands.explain.proxies import proxies_of
from fairlogic.language.printer import show
from fairlogic.language.schema import Kind

# How far two estimates of an AUC may be apart, and of a contribution as a share of all of them in size.
_AUC_SLACK = 0.03
_CONTRIBUTION_SLACK = 0.05
# An input that predicts as well as this is a proxy on any draw.
_CLEAR_AUC = 0.6


class ProxiesExhibit(Exhibit):
    """For each sensitive attribute, how well the other inputs predict it. Null without a model."""

    key = "proxies"

    def make(self) -> list[Json] | None:
        loaded = self.audit.loaded
        if loaded.scorer is None or loaded.revealer is None or loaded.scorer.reads_text:
            return None
        attributes, _ = proxies_of(loaded)
        privacy = self.audit.privacy
        return [
            {
                "attribute": attribute.attribute,
                "together": attribute.together and attribute.together.auc,
                "inputs": [
                    {
                        "input": single.input,
                        "auc": single.auc,
                        "reveals": privacy.revealing([swap.value for swap in single.swaps]),
                    }
                    for single in attribute.inputs
                    if single.is_proxy
                ],
            }
            for attribute in attributes
        ]

    def recheck(self, stated: list[Json] | None, comparison: Comparison) -> None:
        found = self.make()
        if stated is None or found is None or _keys(stated, "attribute") != _keys(found, "attribute"):
            comparison.equal(self.key, stated, found)
            return
        for index, (one, other) in enumerate(zip(stated, found, strict=True)):
            path = f"{self.key}[{index}]"
            _near(f"{path}.together", one["together"], other["together"], _AUC_SLACK, comparison)
            _compare_proxies(f"{path}.inputs", one["inputs"], other["inputs"], comparison)


class DriversExhibit(Exhibit):
    """Each input's share of each gap that breaks a bound."""

    key = "drivers"

    def make(self) -> list[Json]:
        loaded = self.audit.loaded
        if loaded.scorer is None:
            return []
        drivers, _ = drivers_of(loaded)
        entries = [driver.to_dict() for driver in drivers]
        for entry, driver in zip(entries, drivers, strict=True):
            del entry["line"]
            entry["is_rate"] = loaded.binder().types.kind(driver.outcome) is Kind.FORMULA
            entry["rows"] = show(driver.rows)
            entry["fewest_rows"] = driver.fewest_people
        return entries

    def recheck(self, stated: list[Json], comparison: Comparison) -> None:
        found = self.make()
        if len(stated) != len(found):
            comparison.refute(self.key, f"it explains {len(stated)} gaps, of {len(found)}")
            return
        for index, (one, other) in enumerate(zip(stated, found, strict=True)):
            path = f"{self.key}[{index}]"
            comparison.keys(path, one, other, [key for key in other if key != "inputs"])
            shares, own = (
                {part["input"]: part["contribution"] for part in entry["inputs"]} for entry in (one, other)
            )
            comparison.equal(f"{path}.inputs", sorted(_keys(one["inputs"], "input")), sorted(own))
            slack = _CONTRIBUTION_SLACK * sum(map(abs, own.values()))
            for name in own:
                _near(f"{path}.inputs.{name}", shares.get(name), own[name], slack, comparison)


def _compare_proxies(path: str, stated: list[Json], found: list[Json], comparison: Comparison) -> None:
    ours, theirs = ({entry["input"]: entry for entry in entries} for entries in (found, stated))
    for name, entry in (ours | theirs).items():
        if name in ours and name in theirs:
            _near(f"{path}.{name}.auc", entry["auc"], ours[name]["auc"], _AUC_SLACK, comparison)
            comparison.equal(f"{path}.{name}.reveals", entry["reveals"], ours[name]["reveals"])
        elif entry["reveals"] or entry["auc"] >= _CLEAR_AUC:
            comparison.refute(path, f"{name} is {'a proxy, and is left out' if name in ours else 'no proxy'}")
        else:
            comparison.leave(path, f"whether {name} is a weak proxy, or none")


def _near(path: str, stated: float | None, found: float | None, slack: float, comparison: Comparison) -> None:
    if stated is None or found is None or abs(stated - found) > slack:
        comparison.equal(path, stated, found)
    elif not are_close(stated, found):
        comparison.leave(path, f"it is an estimate; this release gives {found:.4g}")


def _keys(entries: list[Json], key: str) -> list[str]:
    return [entry[key] for entry in entries]
