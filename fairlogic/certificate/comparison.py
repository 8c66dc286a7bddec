"""Compares all that a certificate states with the facts that are found again.

The walk is over the stated JSON, so a key for which nothing was found is a difference.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from fairlogic.certificate.folder import Json

# A network's last digits differ between machines.
_TOLERANCE = 1e-6
# They may turn a few of very many draws too, which no page would show.
_TOLERANCE_OF_DRAWS = 1e-4
_SHOWN = 100
_MOST_NAMED = 20
ONLY_SIGNED = "only a signature vouches for these"


class _Absence(Enum):
    UNSTATED = "unstated"


# What an upgrade puts for a fact that the certificate's format did not have. No JSON can hold it.
UNSTATED = _Absence.UNSTATED


@dataclass(frozen=True)
class Signed:
    """A stated value that nothing can be found for, so that only a signature vouches for it."""

    value: Any


@dataclass(frozen=True)
class MayDiffer:
    """A found value, from which the stated one may differ for this reason."""

    value: Any
    why: str


@dataclass
class Comparison:
    """`differences` make the certificate false."""

    # Whether this release made it, so that every search must go the same way.
    is_same_release: bool
    # Whether it had the same libraries too, so that every random draw must recur.
    is_same_software: bool
    differences: list[str] = field(default_factory=list)
    proofs: int = 0
    _left: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def unchecked(self) -> list[str]:
        """What could not be compared, by name and with the reason."""
        lines = []
        for why, paths in sorted(self._left.items(), key=lambda item: item[0] != ONLY_SIGNED):
            named = paths if why == ONLY_SIGNED else paths[:_MOST_NAMED]
            more = f" and {len(paths) - len(named):,} more" if len(paths) > len(named) else ""
            lines.append(f"{', '.join(named)}{more}: {why}")
        return lines

    def refute(self, path: str, problem: str) -> None:
        """Note something that makes the certificate false."""
        self.differences.append(f"{path}: {problem}")

    def leave(self, path: str, why: str = ONLY_SIGNED) -> None:
        """Note something that could not be compared."""
        self._left[why].append(path)

    def by_release(self, found: Any, why: str = "another release may differ in these") -> Any:
        """A fact that is no finding about the rows, and that another release may give otherwise."""
        return found if self.is_same_release else MayDiffer(found, why)

    def estimate(self, stated: Any, found: float | None, slack: float) -> Any:
        """A figure that rests on random draws. Other software may come to one that is `slack` apart."""
        if found is None or not _is_number(stated) or abs(stated - found) > max(slack, _TOLERANCE_OF_DRAWS):
            return found
        if is_same_draw(stated, found):
            return stated
        return (
            found
            if self.is_same_software
            else MayDiffer(found, "these are estimates, and this software's are near them")
        )

    def compare(self, stated: Any, found: Any, path: str = "") -> Any:
        """Note each difference, and give the facts that stand: `found`, without its marks."""
        if isinstance(found, Signed):
            self.leave(path)
            return found.value
        if isinstance(found, MayDiffer):
            trial = Comparison(self.is_same_release, self.is_same_software)
            facts = trial.compare(stated, found.value)
            if trial.differences or trial.unchecked:
                self.leave(path, found.why)
            return facts
        if isinstance(found, dict) and (stated is UNSTATED or isinstance(stated, dict)):
            return self._compare_keys(
                dict.fromkeys(found, UNSTATED) if stated is UNSTATED else stated, found, path
            )
        if isinstance(found, list) and stated is UNSTATED:
            stated = [UNSTATED] * len(found)
        if isinstance(found, list) and isinstance(stated, list):
            if len(stated) == len(found):
                pairs = enumerate(zip(stated, found, strict=True))
                return [self.compare(*pair, f"{path}[{index}]") for index, pair in pairs]
            self.refute(path, f"the certificate lists {len(stated):,}, but there are {len(found):,}")
        elif stated is not UNSTATED and not are_close(stated, found):
            self.refute(path, f"the certificate says {stated!s:.{_SHOWN}}, but it is {found!s:.{_SHOWN}}")
        return found

    def _compare_keys(self, stated: Json, found: Json, path: str) -> Json:
        facts = {}
        for key in {**found, **stated}:
            place = f"{path}.{key}" if path else key
            if key in found and key in stated:
                facts[key] = self.compare(stated[key], found[key], place)
            elif key in found:
                self.refute(place, "the certificate leaves it out")
            elif stated[key] is not UNSTATED:
                self.refute(
                    f"{place:.{2 * _SHOWN}}", "this release finds no such fact, so nothing bears it out"
                )
        return facts


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def are_close(stated: Any, found: Any) -> bool:
    """Whether they are equal or, for reals, differ only in their last digits."""
    if isinstance(found, float) and _is_number(stated):
        return math.isclose(stated, found, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE / 100)
    return isinstance(stated, bool) == isinstance(found, bool) and bool(stated == found)


def is_same_draw(stated: float, found: float) -> bool:
    """Whether two figures may come from the same random draws."""
    return math.isclose(stated, found, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE_OF_DRAWS)


def ends_of(result: Json) -> tuple[float, float]:
    """The ends of an interval in JSON, where null stands for no bound."""
    low = -math.inf if result["low"] is None else float(result["low"])
    high = math.inf if result["high"] is None else float(result["high"])
    return low, high
