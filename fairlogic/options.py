"""Each command's own options, with the defaults of both its Python method and its flags."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class ExplainOptions:
    atoms: Sequence[str] = ()
    top: int = 10
    plot: Path | None = None


@dataclass(frozen=True, kw_only=True)
class LearnOptions:
    weights_only: bool = False
    max_rules: int = 10
    joint: bool = False
    group_aware: bool = False
    reward: str = "fit"
    # None for the first of the methods that there are.
    method: str | None = None
    evaluations: int | None = None
    workers: int = 1
    frontier: Path | None = None


@dataclass(frozen=True, kw_only=True)
class MineOptions:
    top: int = 10
    support: float | str | None = None
    depth: int | None = None
    measure: str = "parity_gap(g)"
    over: str = "rows"
    plot: Path | None = None


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    method: str = "frontier"
    queries: int | None = None
    finds: int | None = None
    attributes: Sequence[str] = ()
    by: float | None = None
    # The settings of the papers' methods. None for the papers' own.
    direction_offset: float | None = None
    column_offset: float | None = None
    gradient_step: float | None = None


@dataclass(frozen=True, kw_only=True)
class RepairOptions:
    # None to choose by the lines that fail.
    method: str | None = None
    max_loss: float = 0.02
    group_aware: bool = False
    plot: Path | None = None


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    top: int = 20
    # None for short conditions, and longer ones where those fail.
    max_length: int | None = None
    effort: float = 1.0
    method: str = "cover"
    attributes: Sequence[str] = ()
    hard_voting: bool = False


@dataclass(frozen=True, kw_only=True)
class CertifyOptions:
    title: str = "Fairness certificate"
    source: str | None = None
    period: str | None = None
    owner: str | None = None
    conditions: str | None = None
    with_rows: bool = False
    joint: bool = False
    # The pages show no outcome of a cell with fewer rows than this.
    min_cell: int = 5
    sign: Path | None = None
    alternatives: Mapping[str, object] = field(default_factory=dict)
    # Which pages are written: `certificate`, or `ll144` for the summary under that law.
    layout: str = "certificate"
