"""What must be counted for some bound expressions: keys to group the rows by, and numbers to add up."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error

_FORMULAS = (*sx.CONNECTIVES, sx.Compare, sx.InSet, sx.Mentions, sx.Boolean, sx.Exists, sx.DependsOn)


def is_formula(node: sx.Expr) -> bool:
    """Whether this has the shape of a formula. A column of truth values is averaged as 0 and 1."""
    if sx.choices(node):
        return any(map(is_formula, sx.choices(node)))
    if isinstance(node, sx.Call):
        return node.function == "missing"
    return isinstance(node, (*_FORMULAS, sx.GroupVariable)) or node == sx.Output("decision")


def known(node: sx.Expr) -> sx.Expr:
    """A formula that is true where `node` has a value, and unknown elsewhere."""
    return sx.compare(node, "==", node)


@dataclass
class Needs:
    """The keys and the numbers of a cube, as ordered sets. The keys are the largest parts with no group."""

    keys: dict[sx.Expr, None] = field(default_factory=dict)
    numbers: dict[sx.Expr, None] = field(default_factory=dict)
    # What no sums can stand for, and is kept row by row.
    values: dict[sx.Expr, None] = field(default_factory=dict)

    def add_value(self, node: sx.Expr) -> None:
        """Keep this expression's value in each row, and count where it has one."""
        self.keys[known(node)] = None
        self.values[node] = None

    def add_family(self, part: sx.Node) -> None:
        """Add what tells the groups apart, if this is an attribute or a list of groups."""
        if isinstance(part, sx.Attribute):
            self.keys[key_of(part)] = None
        elif isinstance(part, sx.Terms):
            self.add_formulas(sx.Mentions(part.value, term) for term in part.terms)
        elif isinstance(part, sx.Listed):
            # Many groups share few conjuncts, and their truth follows from those.
            self.add_formulas(conjunct for group in part.groups for conjunct in sx.conjuncts(group))

    def add_formulas(self, formulas: Iterable[sx.Expr]) -> None:
        """Add the parts of these formulas that name no group."""
        for formula in formulas:
            if isinstance(formula, sx.GroupVariable | sx.Boolean):
                continue
            if not sx.free_groups(formula):
                self.keys[formula] = None
            elif isinstance(formula, sx.CONNECTIVES) or sx.is_call(formula, "missing"):
                self.add_formulas(sx.operands(formula))
            else:
                raise error("a group can only be combined by ! & | and ->", formula.span)


def key_of(attribute: sx.Attribute) -> sx.Expr:
    """The key that holds an attribute's bin, or else its value."""
    return attribute if attribute.bins else attribute.value
