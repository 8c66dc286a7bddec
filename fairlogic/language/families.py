"""Binds `for g in family`: attributes, products, lists and `peers`."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Span, error, warning
from fairlogic.language.frames import Argument, Frame
from fairlogic.language.identity_terms import read_terms
from fairlogic.language.printer import show
from fairlogic.language.schema import Kind

if TYPE_CHECKING:
    from fairlogic.language.binder import Binder

_AGGREGATES = ("min", "max", "mean", "sum")
# A numeric column with up to this many values is taken for the codes of categories.
MOST_CODES, _USUAL_BINS = 16, 10
_FAMILY_HINT = (
    "a family is an attribute, a product such as race * sex, or a list such as {age < 40, age >= 40}"
)


class FamilyBinder:
    def __init__(self, binder: Binder) -> None:
        self._binder, self._types = binder, binder.types
        self._families_of: dict[str, tuple[sx.Expr, ...]] = {}
        self._bins: dict[str, int | tuple[Fraction, ...] | None] = {}
        for statement in binder.program.all(st.Sensitive):
            for name in (attribute.name for attribute in statement.attributes):
                self._bins[name] = _bins(statement.bins) or self._bins.get(name)

    def sensitive(self) -> list[sx.Attribute]:
        statements = self._binder.program.all(st.Sensitive)
        names = {name.name: name for statement in statements for name in statement.attributes}
        return [self._attribute(name, Frame()) for name in names.values()]

    @cached_property
    def terms(self) -> dict[str, sx.Terms]:
        """The sensitive attributes that are words in a text."""
        found = {}
        for statement in self._binder.program.all(st.SensitiveTerms):
            text = self._binder.value(statement.column)
            if not isinstance(text, sx.Invalid) and not (
                isinstance(text, sx.Column) and self._types.kind(text) in (Kind.TEXT, Kind.ANY)
            ):
                text = self._types.fail("identity terms are looked for in a text column", text.span)
            for name, terms in read_terms(statement).items():
                found[name] = sx.Terms(text, statement.column, terms, span=statement.span)
        return found

    def attributes(self) -> list[sx.Attribute | sx.Terms]:
        return [*self.sensitive(), *self.terms.values()]

    def spelled_out(self, node: sx.Expr) -> list[sx.Expr]:
        """`sensitive` stands for each sensitive attribute, unless a column or a definition has that name."""
        if node != sx.Name("sensitive") or self._binder.defines("sensitive"):
            return [node]
        program = self._binder.program
        statements = (s for s in program.statements if isinstance(s, st.Sensitive | st.SensitiveTerms))
        names = [name for found in statements for name in found.attributes]
        if not names:
            raise error("no attribute is sensitive", node.span, "add a line such as   sensitive sex, race")
        return list(dict.fromkeys(names))

    def start_line(self) -> None:
        self._families_of.clear()

    def loop(self, loop: sx.Loop, frame: Frame) -> tuple[sx.Loop, Frame]:
        """The bound loop, and the frame in which its variable stands for each group in turn."""
        # Definitions reuse names such as `h`; primes keep each variable apart.
        variable = sx.GroupVariable(loop.variable)
        while variable.name in self._families_of:
            variable = sx.GroupVariable(variable.name + "'")
        self._families_of[variable.name] = ()
        families: tuple[sx.Expr, ...]
        match loop.families:
            case (sx.Call("peers", (group,)),):
                family, held = self._peers(group, frame)
                families, meaning = (family,), sx.all_of([variable, *held])
            case _:
                written = [each for family in loop.families for each in self.spelled_out(family)]
                families, meaning = tuple(self._family(family, frame) for family in written), variable
        self._families_of[variable.name] = families
        return sx.Loop(variable.name, families), frame.with_name(loop.variable, meaning)

    def comprehension(self, node: sx.Comprehension, frame: Frame, span: Span | None) -> sx.Expr:
        if node.function not in _AGGREGATES:
            return self._types.fail(f"only {', '.join(_AGGREGATES)} range over groups", span)
        loop, inner = self.loop(node.loop, frame)
        body = self._types.numeric(self._binder.value(node.body, inner))
        if sx.varies_by_row(body):
            return self._types.fail(
                "this needs a measure of each group", body.span, "such as selection_rate(g)"
            )
        return sx.Comprehension(node.function, body, loop, self.condition(node.condition, inner, [loop]))

    def condition(self, node: sx.Expr | None, frame: Frame, loops: list[sx.Loop]) -> sx.Expr | None:
        """The test after `if`. One such as `race != "Other"` keeps the groups that have such rows."""
        if node is None:
            return None
        groups = sx.all_of(sx.GroupVariable(loop.variable) for loop in loops)
        attributes = {name for loop in loops for name in sx.columns_read(loop)}

        def about_groups(part: sx.Node) -> sx.Expr | None:
            if not isinstance(part, sx.Expr) or not sx.varies_by_row(part):
                return part if isinstance(part, sx.Expr) else None
            if sx.is_measured(part) and isinstance(part, sx.And | sx.Or | sx.Not | sx.Implies):
                return None
            columns = set(sx.columns_read(part))
            if columns and columns <= attributes and not sx.is_measured(part):
                return sx.compare(sx.Measure("count", part, groups), ">", sx.number(0))
            hint = "to choose rows, write `where` after `data`, or `given` inside a measure"
            return self._types.fail(
                "`if` chooses groups, by measures such as share(g) >= 2%", node.span, hint
            )

        return sx.rewrite(self._binder.formula(node, frame), about_groups)

    def _family(self, node: sx.Expr, frame: Frame) -> sx.Expr:
        match node:
            case sx.Name(name) if isinstance(argument := frame.parameters.get(name), Argument):
                return self._family(argument.value, argument.frame)
            case sx.Name(name) if (let := self._family_definition(name, frame)) is not None:
                return self._family(let.body, Frame(expanding=(*frame.expanding, let)))
            case sx.Name(name) if name in self.terms:
                found = self.terms[name]
                groups, spellings = (
                    tuple[sx.Expr, ...](sx.Mentions(text, term) for term in found.terms)
                    for text in (found.value, found.spelling)
                )
                return sx.Listed(groups, spellings, of_terms=True, span=node.span)
            case sx.Name() | sx.Column():
                return sx.Partition((self._attribute(node, frame),), span=node.span)
            case sx.Arithmetic("*", left, right):
                first, second = self._family(left, frame), self._family(right, frame)
                if isinstance(first, sx.Partition) and isinstance(second, sx.Partition):
                    return sx.Partition(
                        tuple(dict.fromkeys(first.attributes + second.attributes)), span=node.span
                    )
                if isinstance(first, sx.Listed) and isinstance(second, sx.Listed) and first.of_terms:
                    pairs = (zip(first.groups, first.spellings, strict=True) for first in (first, second))
                    both = [tuple(map(sx.all_of, zip(*pair, strict=True))) for pair in product(*pairs)]
                    return replace(
                        first, groups=tuple(g for g, _ in both), spellings=tuple(s for _, s in both)
                    )
            case sx.Braces(items):
                groups = tuple(self._binder.formula(item, frame) for item in items)
                # Inside a definition the items name parameters, which would mean nothing when printed.
                return sx.Listed(groups, groups if frame.parameters else items, span=node.span)
            case sx.Call("subgroups", arguments):
                return self._subgroups([self._binder.value(given, frame) for given in arguments], node.span)
            case sx.Call("peers"):
                return self._types.fail("`peers(g)` stands alone after `in`", node.span)
        return self._types.fail(
            f"`{show(node)}` is not a family of groups", frame.site or node.span, _FAMILY_HINT
        )

    def _subgroups(self, arguments: list[sx.Expr], span: Span | None) -> sx.Expr:
        support, *rest = (x.value if isinstance(x, sx.Number) else Fraction(-1) for x in arguments)
        if not 0 <= support < 1 or rest[1:] or any(depth < 1 or depth % 1 for depth in rest):
            hint = "write subgroups(5%), or subgroups(5%, 3) for those of up to three attributes"
            return self._types.fail("`subgroups` takes a share of the rows, and perhaps a depth", span, hint)
        attributes = tuple(
            self._searchable(a) if isinstance(a, sx.Attribute) else a for a in self.attributes()
        )
        if not attributes:
            return self._types.fail(
                "subgroups are made of sensitive attributes", span, "add   sensitive sex, race"
            )
        return sx.Subgroups(attributes, support, int(rest[0]) if rest else None, span=span)

    def _searchable(self, attribute: sx.Attribute) -> sx.Attribute:
        """Any subset of 70 ages would be no group that anyone means."""
        value = attribute.value
        if attribute.bins or not isinstance(value, sx.Column) or self._types.kind(value) is not Kind.NUMBER:
            return attribute
        if len(self._binder.schema.values(value.name)) <= MOST_CODES:
            return attribute
        message = f"`{show(attribute)}` has many values, so subgroups use ranges of {_USUAL_BINS} equal bins"
        hint = f"choose its bins, as in   sensitive {show(attribute)} bins {_USUAL_BINS}"
        self._types.diagnostics.append(warning(message, attribute.span, hint))
        return replace(attribute, bins=_USUAL_BINS)

    def _family_definition(self, name: str, frame: Frame) -> st.Let | None:
        let = self._binder.program.definitions.get((name, 0))
        return let if let and isinstance(let.body, sx.Braces) and not frame.is_expanding(name) else None

    def _attribute(self, name: st.Identifier, frame: Frame) -> sx.Attribute:
        value, bins = self._binder.value(name, frame), self._bins.get(name.name)
        if not isinstance(value, sx.Invalid) and (sx.free_groups(value) or not sx.varies_by_row(value)):
            value = self._types.fail(f"`{name.name}` does not split the rows", name.span, _FAMILY_HINT)
        return sx.Attribute(self._types.numeric(value) if bins else value, name, bins, span=name.span)

    def _peers(self, node: sx.Expr, frame: Frame) -> tuple[sx.Expr, list[sx.Expr]]:
        """The family in which a group is compared, and the parts of the group that stay as they are.

        The peers of `g & label` are `h & label`; those of `race == "A"` are all races; those of any
        other formula are itself and the rest.
        """
        group = self._binder.formula(node, frame)
        parts = sx.conjuncts(group)
        variables = [part for part in parts if isinstance(part, sx.GroupVariable)]
        varied = [
            found for found in variables if self._is_sensitive(self._families_of[found.name])
        ] or variables
        if len(varied) > 1:
            hint = "leave the stratum out, as in   impact_ratio(g) >= 0.8 for s in region for g in race"
            return self._types.fail("it is unclear which of these groups has peers", group.span, hint), []
        if varied:
            return sx.Peers(varied[0]), [part for part in parts if part != varied[0]]
        columns = {part: column for part in parts if (column := _equated_column(part))}
        columns = {part: column for part, column in columns.items() if column.name in self._bins} or columns
        if columns and not any(self._bins.get(column.name) for column in columns.values()):
            attributes = tuple(sx.Attribute(column, column) for column in dict.fromkeys(columns.values()))
            return sx.Peers(sx.Partition(attributes)), [part for part in parts if part not in columns]
        sides = (group, sx.Not(group))
        return sx.Peers(sx.Listed(sides, sides)), []

    def _is_sensitive(self, families: tuple[sx.Expr, ...]) -> bool:
        parts = [part for family in families for part in sx.walk(family)]
        if any(isinstance(part, sx.Terms | sx.Mentions) for part in parts):
            return True
        names = [part.spelling if isinstance(part, sx.Attribute) else part for part in parts]
        return any(isinstance(name, sx.Name | sx.Column) and name.name in self._bins for name in names)


def _bins(written: sx.Number | tuple[sx.Number, ...] | None) -> int | tuple[Fraction, ...] | None:
    if isinstance(written, tuple):
        return tuple(edge.value for edge in written)
    return int(written.value) if written else None


def _equated_column(formula: sx.Expr) -> sx.Column | None:
    match formula:
        case sx.Compare((sx.Column() as column, sx.Text() | sx.Number() | sx.Boolean()), ("==",)):
            return column
    return None
