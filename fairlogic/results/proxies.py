"""What `explain` finds of any model on a table: its proxies, and the drivers of its gaps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.printer import column_name, comment, show
from fairlogic.measures.disclosure import Tally
from fairlogic.measures.revealing import RevealingValue

_MOST_SHOWN = 10


@dataclass(frozen=True)
class Swap:
    """A revealing value, and the share of its rows whose decision is `changed` by the `other` value."""

    value: RevealingValue
    other: sx.Expr | None
    changed: float | None
    selection_rate: float | None

    def to_dict(self) -> dict[str, Any]:
        """Its part of the JSON document."""
        return {
            **self.value.to_dict(),
            "swapped_for": self.other and show(self.other),
            "share": self.changed,
            "selection_rate": self.selection_rate,
        }

    def __str__(self) -> str:
        if self.other is None:
            return str(self.value)
        effect = f"with {show(self.other)} instead, {self.changed:.1%} of their decisions change"
        return f"{self.value}; {self.selection_rate:.1%} are approved; {effect}"


@dataclass(frozen=True)
class Predictability:
    """How well one input, or all together, tell `group` from the rest. 0.5 is chance."""

    input: str | None
    group: sx.Expr
    auc: float
    is_proxy: bool
    swaps: Sequence[Swap]

    def to_dict(self) -> dict[str, Any]:
        """Its part of the JSON document."""
        return {"input": self.input, "auc": self.auc, "group": show(self.group), "proxy": self.is_proxy}


@dataclass(frozen=True)
class AttributeProxies:
    """What the inputs other than its own columns show of one attribute. The proxies come first."""

    attribute: str
    is_input: bool
    inputs: Sequence[Predictability]
    together: Predictability | None

    def to_dict(self) -> dict[str, Any]:
        """Its entry under `attributes`."""
        return {
            "attribute": self.attribute,
            "is_input": self.is_input,
            "together": self.together and self.together.to_dict(),
            "inputs": [single.to_dict() for single in self.inputs],
        }

    def proxies(self) -> list[dict[str, Any]]:
        """Its entries under `proxies`."""
        return [
            {
                "attribute": self.attribute,
                "input": single.input,
                "auc": single.auc,
                "group": show(single.group),
                "reveals": [swap.to_dict() for swap in single.swaps],
            }
            for single in self.inputs
            if single.is_proxy
        ]

    def __str__(self) -> str:
        return comment("\n".join(self._lines())) + "\n"

    def _lines(self) -> Iterator[str]:
        proxies = [single for single in self.inputs if single.is_proxy]
        yield f"Proxies of {self.attribute}, by AUC on held-out rows, where 0.5 is chance:"
        if self.is_input:
            yield f"  the model reads {self.attribute} itself"
        if self.together:
            yield f"  {self.together.auc:.3f}  all other inputs together, for {show(self.together.group)}"
        for single in proxies:
            yield f"  {single.auc:.3f}  {column_name(single.input or '')}"
            yield from (f"           {swap}" for swap in single.swaps[:_MOST_SHOWN])
            if len(single.swaps) > _MOST_SHOWN:
                yield f"           and {len(single.swaps) - _MOST_SHOWN:,} more; --json has them all"
        if not proxies:
            yield "  no single input is a proxy"


@dataclass(frozen=True)
class Driver:
    """Each input's share of a gap: the mean of `outcome` over `rows`, less that over `reference`."""

    statement: st.Require | st.Report
    group: sx.Expr
    outcome: sx.Expr
    rows: sx.Expr
    reference: sx.Expr
    gap: float
    # The largest first. They add up to the gap.
    contributions: Mapping[str, float]
    # Those of the smaller side whose outcome is known.
    fewest_people: int
    # The two means that the gap is made of.
    tallies: tuple[Tally, ...]

    @property
    def measure(self) -> sx.Expr:
        """The gap in the rule language."""
        first, second = (sx.Call("mean", (self.outcome,), side) for side in (self.rows, self.reference))
        return sx.Arithmetic("-", first, second)

    def to_dict(self) -> dict[str, Any]:
        """Its entry under `drivers`."""
        return {
            "line": self.statement.span.line if self.statement.span else None,
            "source": show(self.statement),
            "group": show(self.group),
            "reference": show(self.reference),
            "measure": show(self.measure),
            "gap": self.gap,
            "inputs": [{"input": name, "contribution": share} for name, share in self.contributions.items()],
        }

    def __str__(self) -> str:
        shares = list(self.contributions.items())
        lines = [f"  {share:+.4f}  {column_name(name)}" for name, share in shares[:_MOST_SHOWN]]
        if rest := shares[_MOST_SHOWN:]:
            lines.append(f"  {sum(share for _, share in rest):+.4f}  the other {len(rest):,}")
        heading = comment(f"What drives the gap of {show(self.group)} in: {show(self.statement)}")
        report = f"{show(st.Report((self.measure,)))}  # {self.gap:+.4f}"
        return "\n".join([heading, report, comment("\n".join(lines))]) + "\n"
