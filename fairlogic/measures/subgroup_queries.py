"""The seam between a line and the engine that searches its `subgroups`, which are too many to list."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from fairlogic.language import syntax as sx
from fairlogic.language.lines import Bound
from fairlogic.measures.groups import CubeCells, Group
from fairlogic.measures.terms import Term

# Those nearest to breaking a claim; furthest from 0; highest; lowest; or every one.
Aim = Literal["claim", "largest", "max", "min", "all"]


@dataclass(frozen=True, eq=False)
class SubgroupQuery:
    """`term` writes an expression out with a group in place of `variable`."""

    family: sx.Subgroups
    cells: CubeCells
    variable: str
    measure: sx.Expr
    condition: sx.Expr | None
    aim: Aim
    term: Callable[[sx.Expr, Group], Term]
    # False only where the condition is.
    admits: Callable[[Group], bool]
    # The error rate that all the family's intervals share.
    alpha: float
    bounds: tuple[Bound, ...] = ()
    is_on_intervals: bool = False


@dataclass(frozen=True, eq=False)
class SubgroupsFound:
    """`groups` stand for the whole family, unless `doubt` says why they may not."""

    groups: list[Group]
    # How many rule sets were counted.
    searched: int
    doubt: str | None = None
    # The most attributes in a group, if that is not all of them.
    depth: int | None = None


Finder = Callable[[SubgroupQuery], SubgroupsFound]
