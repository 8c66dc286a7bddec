"""The statements of a rule file, as written."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from fairlogic.language.diagnostics import Diagnostic
from fairlogic.language.syntax import Column, Expr, Loop, Name, Node, Number, Text

Identifier = Name | Column
Gives = Literal["logits", "probabilities", "classes", "values"]


@dataclass(frozen=True)
class Statement(Node):
    pass


@dataclass(frozen=True)
class Version(Statement):
    number: Number


@dataclass(frozen=True)
class Use(Statement):
    path: Text


@dataclass(frozen=True)
class Cells:
    """How a table's cells are read, where its file cannot say."""

    missing: tuple[str, ...] = ()
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None


@dataclass(frozen=True)
class Data(Statement):
    """With `copies`, a weight counts people, so it narrows intervals as that many rows would."""

    path: Text
    weight: Identifier | None = None
    copies: bool = False
    where: Expr | None = None
    cells: Cells = Cells()


@dataclass(frozen=True)
class PredicateSource(Node):
    """A file or one row, which may be empty. With a `split`, only that stage of the work reads it."""

    role: str
    content: Text | tuple[Text | Number, ...]
    split: str | None = None


@dataclass(frozen=True)
class Evaluation:
    """How a PSL config asks for a predicate to be compared with its truth."""

    threshold: float = 0.5
    categories: tuple[int, ...] | None = None
    with_observed: bool = False


@dataclass(frozen=True)
class Predicate(Statement):
    name: str
    arguments: tuple[str, ...]
    sources: tuple[PredicateSource, ...]
    # The positions of the arguments that are whole numbers.
    integers: frozenset[int] = frozenset()
    evaluation: Evaluation = field(default=Evaluation(), compare=False)

    @property
    def is_open(self) -> bool:
        return any(source.role == "targets" for source in self.sources)


@dataclass(frozen=True)
class PslOptions(Statement):
    """What a PSL config says that the language has no words for."""

    warnings: tuple[Diagnostic, ...] = ()
    results_folder: str | None = None


@dataclass(frozen=True)
class Model(Statement):
    path: Text
    inputs: tuple[Identifier, ...] | None = None
    favourable: Expr | None = None
    gives: Gives | None = None


@dataclass(frozen=True)
class Sensitive(Statement):
    attributes: tuple[Identifier, ...]
    bins: Number | tuple[Number, ...] | None = None


@dataclass(frozen=True)
class SensitiveTerms(Statement):
    attributes: tuple[Identifier, ...]
    column: Identifier
    terms: Text | None = None


@dataclass(frozen=True)
class Assume(Statement):
    formula: Expr


@dataclass(frozen=True)
class Let(Statement):
    name: str
    parameters: tuple[str, ...]
    body: Expr


@dataclass(frozen=True)
class Filter(Node):
    variable: str
    condition: Expr


@dataclass(frozen=True)
class Rule(Statement):
    """A hard rule has no weight."""

    formula: Expr
    weight: Number | None = None
    squared: bool = False
    filters: tuple[Filter, ...] = ()
    # A PSL config may keep a rule for `learn` or for `infer` alone.
    split: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Scope(Node):
    loops: tuple[Loop, ...] = ()
    condition: Expr | None = None
    population: str | None = None
    confidence: Number | None = None


@dataclass(frozen=True)
class Require(Statement):
    """With a weight, a `prefer`."""

    claim: Expr
    scope: Scope = Scope()
    name: str | None = None
    weight: Number | None = None


@dataclass(frozen=True)
class Report(Statement):
    measures: tuple[Expr, ...]
    scope: Scope = Scope()


@dataclass(frozen=True)
class Setting(Node):
    name: str
    value: Number


@dataclass(frozen=True)
class Learn(Statement):
    target: Expr
    sources: tuple[Identifier, ...]
    settings: tuple[Setting, ...] = ()


@dataclass(frozen=True)
class Expect(Statement):
    formula: Expr
    raises: bool
    target: Expr
