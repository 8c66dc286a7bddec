"""Compares what a certificate states with what is found again, and keeps the account of it."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from fairlogic.certificate.folder import Json

# A network's last digits differ between machines.
_TOLERANCE = 1e-6
# An interval that is simulated, or that an earlier method made, may be this share of its width away.
_INTERVAL_SLACK = 0.25
_SHOWN = 100


@dataclass
class Comparison:
    """`differences` make the certificate false. `unchecked` is what could not be compared."""

    format: int
    differences: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    proofs: int = 0

    def refute(self, path: str, problem: str) -> None:
        """Note something that makes the certificate false."""
        self.differences.append(f"{path}: {problem}")

    def leave(self, path: str, why: str) -> None:
        """Note something that could not be compared."""
        self.unchecked.append(f"{path}: {why}")

    def equal(self, path: str, stated: Any, found: Any) -> None:
        """They must agree, down to the last item."""
        if isinstance(stated, dict) and isinstance(found, dict):
            self.keys(path, stated, found, found)
        elif isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
            for index, (one, other) in enumerate(zip(stated, found, strict=True)):
                self.equal(f"{path}[{index}]", one, other)
        elif not are_close(stated, found):
            self.refute(path, f"the certificate says {stated!s:.{_SHOWN}}, but it is {found!s:.{_SHOWN}}")

    def keys(self, path: str, stated: Json, found: Json, keys: Collection[str]) -> None:
        """These keys must agree, as far as the certificate's format has them."""
        for key in keys:
            if key in stated or self.format > 1:
                self.equal(f"{path}.{key}".lstrip("."), stated.get(key), found.get(key))

    def wording(self, path: str, stated: Any, found: Any) -> None:
        """Words about a finding, which another release may put otherwise."""
        if stated != found:
            self.leave(path, f"this release says {found!r:.300} instead")

    def value(self, path: str, stated: Json, found: Json) -> None:
        """A result's value, and its fraction, which for reals is as near as the value is."""
        self.keys(path, stated, found, ["value"])
        if stated["exact"] not in (None, found["exact"]) and not are_close(
            _real(stated["exact"]), found["value"]
        ):
            self.keys(path, stated, found, ["exact"])

    def interval(self, path: str, stated: Json, found: Json, is_simulated: bool = False) -> None:
        """The method of an interval is part of the format. Format 1's is not known any more in every case."""
        ends = ends_of(stated)
        own = ends_of(found)
        if all(map(are_close, ends, own)):
            return
        slack = _INTERVAL_SLACK * (own[1] - own[0])
        is_near = all(one == other or abs(one - other) <= slack for one, other in zip(ends, own, strict=True))
        if is_near and (is_simulated or self.format == 1):
            self.other_interval(path, stated, found)
        else:
            self.keys(path, stated, found, ["low", "high"])

    def other_interval(self, path: str, stated: Json, found: Json) -> None:
        """An interval that was made in another way need only hold its value."""
        low, high = ends_of(stated)
        if stated["value"] is not None and not low - _TOLERANCE <= stated["value"] <= high + _TOLERANCE:
            self.refute(path, "its interval does not hold its value")
        elif not all(map(are_close, (low, high), ends_of(found))):
            self.leave(path, "its interval; this release gives {:.4g} to {:.4g}".format(*ends_of(found)))


def are_close(stated: Any, found: Any) -> bool:
    """Whether they are equal or, for reals, differ only in their last digits."""
    if isinstance(found, float) and isinstance(stated, int | float):
        return math.isclose(stated, found, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE / 100)
    return bool(stated == found)


def holds_value(interval: Json, value: float | None) -> bool:
    """Whether an interval in JSON holds this value, if there is one."""
    low, high = ends_of(interval)
    return value is None or low <= value <= high


def ends_of(result: Json) -> tuple[float, float]:
    """The ends of an interval in JSON, where null stands for no bound."""
    low = -math.inf if result["low"] is None else float(result["low"])
    high = math.inf if result["high"] is None else float(result["high"])
    return low, high


def _real(fraction: str) -> float | None:
    numerator, _, denominator = fraction.partition("/")
    try:
        return float(Fraction(int(numerator), int(denominator or 1)))
    except (ValueError, ArithmeticError):
        return None
