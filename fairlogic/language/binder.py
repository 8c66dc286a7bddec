"""Resolves names and expands definitions, leaving expressions over columns and measures.

A name is looked up as a parameter, your own `let`, what the model gives, a column, then the
library. Definitions in the library see only one another and `label`, `decision` and `score`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, Span, closest, counted, error, listing, warning
from fairlogic.language.families import FamilyBinder
from fairlogic.language.frames import Argument, Frame
from fairlogic.language.printer import column_name, quoted, show
from fairlogic.language.program import Program, library
from fairlogic.language.schema import Kind, Schema, column_called
from fairlogic.language.typecheck import TypeChecker

MAX_EXPANSION = 100_000
MAX_DEPTH = 120
SPECIAL = ("label", "decision", "score", "prediction")
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_MEASURES: dict[str, Literal["mean", "count", "median"]] = {
    "mean": "mean",
    "rate": "mean",
    "share": "mean",
    "count": "count",
    "median": "median",
}
_BUILT_IN = (*_MEASURES, "abs", "min", "max", "sum", "missing", "default", "truth", "depends_on")
_USAGES = {"truth": "truth(Predicate(X))", "sum": "sum(x for g in family)", "default": "default(x, value)"}
_UNDEFINED = {
    "label": 'say which truth is favourable, as in   let label = repaid == "yes"',
    "decision": 'name a `model`, write rules, or say which is favourable:   let decision = hired == "yes"',
    "score": "name a `model`, write rules, or define it:   let score = probability",
    "prediction": "name a `model`",
}


@dataclass(frozen=True)
class SpecialNames:
    """What the special names mean when no `let` defines them."""

    outputs: Mapping[str, sx.Expr] = field(default_factory=dict)
    # In a relational program, the atom whose targets are the rows.
    row_atom: sx.Atom | None = None
    hints: Mapping[str, str] = field(default_factory=dict)
    # Outputs that the model would have if more were said of it. No column stands in for them.
    withheld: Sequence[str] = ()
    score_is_decision: bool = False
    score_is_from_logits: bool = False
    # Columns of numbers that can hold only the values that they do hold.
    codes: frozenset[str] = frozenset()


def _is_scaled_score(node: sx.Expr) -> bool:
    """Whether this is `score`, perhaps with some arithmetic done to it."""
    if isinstance(node, sx.Arithmetic):
        return _is_scaled_score(node.left) or _is_scaled_score(node.right)
    return node == sx.SCORE


class Binder:
    def __init__(self, program: Program, schema: Schema, special_names: SpecialNames | None = None) -> None:
        self.program, self.schema, self.special_names = program, schema, special_names or SpecialNames()
        self.types = TypeChecker(schema)
        self.families = FamilyBinder(self)
        self.has_read_label = False
        self._budget, self._depth = MAX_EXPANSION, 0
        for assumption in program.all(st.Assume):
            self._note_assumed_values(assumption.formula)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(dict.fromkeys(self.types.diagnostics))

    def fresh(self) -> Binder:
        """Another binder for the same names, for trying what may fail."""
        return Binder(self.program, self.schema, self.special_names)

    def defines(self, name: str) -> bool:
        return (
            (name, 0) in self.program.definitions
            or name in self.special_names.outputs
            or self._has_column(name)
        )

    def value(self, node: sx.Expr, frame: Frame | None = None) -> sx.Expr:
        """Bind a whole expression, in which logic variables other than the row's are existential."""
        frame = frame or Frame()
        if self.program.predicates:
            frame = replace(frame, variables=frame.variables | self._logic_variables(node))
        bound = self.bind(node, frame)
        return self._closed(bound) if self.program.predicates else bound

    def formula(self, node: sx.Expr, frame: Frame | None = None) -> sx.Expr:
        return self.types.formula(self.value(node, frame))

    def bind(self, node: sx.Expr, frame: Frame) -> sx.Expr:
        span = frame.site or node.span
        self._budget = self._budget - 1 if self._depth else MAX_EXPANSION
        if self._budget < 0 or self._depth > MAX_DEPTH:
            limit = f"{MAX_EXPANSION:,} terms" if self._budget < 0 else f"{MAX_DEPTH} levels"
            raise error(f"with its definitions written out, this passes the limit of {limit}", span)
        self._depth += 1
        try:
            bound = self._bind(node, frame, span)
        finally:
            self._depth -= 1
        # A value written in a definition keeps its place, so that a wrong one is shown there.
        return bound if isinstance(bound, sx.Text) and bound.span else replace(bound, span=span)

    def _bind(self, node: sx.Expr, frame: Frame, span: Span | None) -> sx.Expr:
        def formula(operand: sx.Expr) -> sx.Expr:
            return self.types.formula(self.bind(operand, frame))

        match node:
            case sx.Number() | sx.Text() | sx.Boolean():
                return node
            case sx.Name(name):
                return self._name(name, frame, span)
            case sx.Column(name):
                return (
                    self._column(node)
                    if self._has_column(name)
                    else self._unknown(name, frame, span, only_columns=True)
                )
            case sx.Not(operand):
                return sx.Not(formula(operand))
            case sx.And(operands) | sx.Or(operands):
                return type(node)(tuple(map(formula, operands)))
            case sx.Implies(body, head):
                return sx.Implies(formula(body), formula(head))
            case sx.Compare():
                return self._chain(node, frame, span)
            case sx.InRange(operand, low, high):
                return self._chain(sx.Compare((low, operand, high), ("<=", "<=")), frame, span)
            case sx.InSet():
                return self._membership(node, frame, span)
            case sx.Mentions(operand, phrase):
                text = self.bind(operand, frame)
                if self.types.kind(text) not in (Kind.TEXT, Kind.ANY) or not phrase.strip():
                    return self.types.fail("`mentions` looks for a word in a text column", span)
                return sx.Mentions(text, phrase)
            case sx.Negate(operand):
                return self._arithmetic("-", sx.number(0), self.bind(operand, frame), span)
            case sx.Arithmetic(sign, left, right):
                return self._arithmetic(sign, self.bind(left, frame), self.bind(right, frame), span)
            case sx.Call():
                return self._call(node, frame, span)
            case sx.Comprehension():
                return self.families.comprehension(node, frame, span)
            case sx.DependsOn():
                return self._dependence(node, frame, span)
            case sx.Braces():
                return self.types.fail("a set belongs after `in`", span)
        return self.types.fail(f"`{show(node)}` belongs in an arithmetic rule over predicates", span)

    # Names

    def _name(self, name: str, frame: Frame, span: Span | None) -> sx.Expr:
        if (argument := frame.parameters.get(name)) is not None:
            return self.value(argument.value, argument.frame) if isinstance(argument, Argument) else argument
        if frame.site and name not in SPECIAL:
            return self._unknown(name, frame, span)
        self.has_read_label |= name == "label"
        let = self.program.definitions.get((name, 0))
        is_given = name in self.special_names.outputs or self._has_column(name)
        # In `let label = label == "yes"`, the second `label` is the column.
        if let and not (is_given and frame.expanding[-1:] == (let,)):
            bound = self._expand(let, (), frame, span)
            return self.types.formula(replace(bound, span=let.body.span)) if name == "decision" else bound
        if name in self.special_names.outputs:
            if name in self.schema.names:
                hint = f"write `{name}` in backticks for the column"
                self.types.diagnostics.append(
                    warning(f"`{name}` is the model's here, not the column", None, hint)
                )
            if name == "score" and self.special_names.score_is_decision:
                self.types.diagnostics.append(warning("the model gives only decisions, so `score` is 0 or 1"))
            return self.special_names.outputs[name]
        if name in self.special_names.withheld and not frame.is_expanding(name):
            return self._unknown(name, frame, span)
        if self._has_column(name):
            return self._column(sx.Column(name, backticks=False))
        if name in frame.variables:
            return sx.Variable(name)
        if name == "score" and self.defines("decision") and not frame.is_expanding("decision"):
            return self.types.formula(self._name("decision", frame, span))
        return self._unknown(name, frame, span)

    def _has_column(self, name: str) -> bool:
        """Logic variables differ by their case."""
        return name in self.schema.names or (
            not self.program.predicates and bool(column_called(name, self.schema.names))
        )

    def _column(self, written: sx.Column) -> sx.Column:
        name = column_called(written.name, self.schema.names) or written.name
        if name != written.name:
            self.types.diagnostics.append(
                warning(f"took `{written.name}` for the column {quoted(name, '`')}")
            )
        return replace(written, name=name)

    def _unknown(self, name: str, frame: Frame, span: Span | None, only_columns: bool = False) -> sx.Expr:
        if name in SPECIAL and not only_columns:
            return self.types.fail(
                f"`{name}` is not defined", span, self.special_names.hints.get(name, _UNDEFINED[name])
            )
        functions = {key[0] for key in (*self.program.definitions, *library()) if key[1]}
        if name in functions and not only_columns:
            return self.types.fail(
                f"`{name}` needs a group", span, f"write {name}(g) … for g in an attribute"
            )
        own = (
            []
            if only_columns
            else [*frame.parameters, *(n for n, arity in self.program.definitions if not arity)]
        )
        similar = closest(
            name, [*own, *self.schema.names, *([] if only_columns else self.special_names.outputs)]
        )
        hint = f"the columns are {listing(map(column_name, self.schema.names), 20)}"
        hint += f"; {self.schema.elsewhere}" if self.schema.elsewhere else ""
        if similar:
            hint = f"did you mean {column_name(similar)}?"
        elif len(name) == 1:
            hint = f"if it stands for a group, add   for {name} in an attribute"
        return self.types.fail(f"unknown column {quoted(name, '`')}", span, hint)

    def _expand(
        self, let: st.Let, arguments: tuple[sx.Expr, ...], frame: Frame, span: Span | None
    ) -> sx.Expr:
        if any(let is active for active in frame.expanding):
            cycle = " -> ".join(active.name for active in (*frame.expanding, let))
            return self.types.fail(f"`{let.name}` is defined in terms of itself: {cycle}", span)
        is_library = library().get((let.name, len(arguments))) is let
        parameters = {
            name: Argument(value, frame) for name, value in zip(let.parameters, arguments, strict=True)
        }
        site = (span or let.span) if is_library else None
        return self.value(let.body, Frame(parameters, site, (*frame.expanding, let)))

    def _dependence(self, node: sx.DependsOn, frame: Frame, span: Span | None) -> sx.Expr:
        if not self.special_names.outputs or self.program.predicates:
            hint = (
                "name a `model`, or write rules about a table's `score`; recorded decisions cannot be asked"
            )
            return self.types.fail("`depends_on` needs a model to ask", span, hint)
        if frame.is_expanding("decision") or frame.is_expanding("score"):
            return self.types.fail("`depends_on` asks about the decision, so it cannot be part of it", span)
        names = []
        for written in (each for given in node.attributes for each in self.families.spelled_out(given)):
            attribute = self.bind(written, frame)
            if isinstance(attribute, sx.Invalid):
                return attribute
            if not isinstance(attribute, sx.Column):
                return self.types.fail(
                    "`depends_on` changes columns", attribute.span, "name the column itself"
                )
            names.append(attribute.name)
        # Spelled in one way, since its text names the column that holds it.
        columns = tuple(sx.Column(name, backticks=False) for name in dict.fromkeys(names))
        return sx.DependsOn(columns, node.by and sx.Number(node.by.value))

    # Comparisons and arithmetic

    def _compared(self, node: sx.Expr, other: sx.Expr, frame: Frame) -> sx.Expr:
        """Bind one side of a comparison, where an unknown name is often a value without its quotes."""
        known = len(self.types.diagnostics)
        bound = self.bind(node, frame)
        is_unknown = isinstance(bound, sx.Invalid) and len(self.types.diagnostics) == known + 1
        if is_unknown and isinstance(node, sx.Name) and not self.defines(node.name):
            subject = self.bind(other, frame)
            if isinstance(subject, sx.Column) and self.types.kind(subject) is Kind.TEXT:
                value = closest(node.name, self.schema.values(subject.name)) or node.name
                hint = f"a value is written in quotes: {quoted(value)}"
                self.types.diagnostics[known] = replace(self.types.diagnostics[known], hint=hint)
            elif node.name.lower() in ("true", "false"):
                self.types.diagnostics[known] = replace(
                    self.types.diagnostics[known], hint="write it in lower case"
                )
        return bound

    def _chain(self, node: sx.Compare, frame: Frame, span: Span | None) -> sx.Expr:
        neighbours = (node.operands[1], *node.operands[:-1])
        sides = tuple(self._compared(*pair, frame) for pair in zip(node.operands, neighbours, strict=True))
        return sx.all_of([self._compare(*pair, span) for pair in replace(node, operands=sides).pairs()])

    def _compare(self, first: sx.Expr, sign: str, second: sx.Expr, span: Span | None) -> sx.Expr:
        if sign == "%" and not (self._is_term(first) and self._is_term(second)):
            hint = "there is no remainder or power; a rule's exponent is written ^2, with no space"
            return self.types.fail("`%` and `^` compare only logic variables", span, hint)
        first, second = self.types.comparison(first, sign, second, span)
        if sign in ("<", "<=", ">", ">="):
            self._check_cut(first, second, span)
            self._check_cut(second, first, span)
        return sx.Compare((first, second), ("==" if sign == "=" else sign,), span=span)

    def _check_cut(self, side: sx.Expr, other: sx.Expr, span: Span | None) -> None:
        """Refuse a cut of `score` that is written for another kind of score than the model has."""
        cut = other.value if side == sx.SCORE and isinstance(other, sx.Number) else None
        if self.special_names.score_is_decision and _is_scaled_score(side) and cut != Fraction(1, 2):
            hint = (
                "audit a model that has probabilities; if its 0 and 1 are such, write `gives probabilities`"
            )
            self.types.fail(
                "the model gives only decisions, so `score` is 0 or 1 and cannot be cut", span, hint
            )
        if self.special_names.score_is_from_logits and cut is not None and not 0 < cut < 1:
            hint = "the logit itself is `prediction`"
            self.types.fail("`score` is a probability, so this cut leaves all rows on one side", span, hint)

    def _membership(self, node: sx.InSet, frame: Frame, span: Span | None) -> sx.Expr:
        subject, members = self.bind(node.operand, frame), []
        for written in node.members:
            member = self._compared(written, node.operand, frame)
            if not isinstance(member, sx.Number | sx.Text | sx.Boolean | sx.Invalid):
                member = self.types.fail("a set holds only numbers, text, true or false", member.span)
            members.append(self.types.comparison(subject, "==", member, span)[1])
        return sx.InSet(subject, tuple(members))

    def _arithmetic(self, sign: str, left: sx.Expr, right: sx.Expr, span: Span | None) -> sx.Expr:
        if sign == "-" and self._is_term(left) and self._is_term(right):
            return sx.compare(left, "!=", right)
        left, right = self.types.numeric(left), self.types.numeric(right)
        if sign == "/" and right == sx.number(0):
            return self.types.fail("division by zero", span)
        if isinstance(left, sx.Number) and isinstance(right, sx.Number):
            value = ARITHMETIC[sign](left.value, right.value)
            if abs(value) > 1e300 or value.denominator.bit_length() > 4000:
                return self.types.fail("this number is out of range", span)
            return sx.Number(value)
        return sx.Arithmetic(sign, left, right)

    # Calls

    def _call(self, call: sx.Call, frame: Frame, span: Span | None) -> sx.Expr:
        name, key = call.function, (call.function, len(call.arguments))
        if call.given is not None and name not in _MEASURES:
            hint = f"narrow the group instead, as in {name}(g & {show(call.given)})"
            return self.types.fail(f"`given` belongs in {', '.join(_MEASURES)}", span, hint)
        if not frame.site and key in self.program.definitions:
            return self._expand(self.program.definitions[key], call.arguments, frame, span)
        if not frame.site and name.upper() in self.program.predicates:
            return self._atom(call, frame, span, truth=False)
        if key in library():
            return self._expand(library()[key], call.arguments, frame, span)
        if name in ("min", "max") and len(call.arguments) > 1:
            return self._function(name, call.arguments, frame)
        match key, call.arguments[0]:
            case ("abs", 1), _:
                return self._function(name, call.arguments, frame)
            case ("missing", 1), argument:
                return self._row_level(sx.Call(name, (self.value(argument, frame),)), span)
            case ("default", 2), _:
                value, fallback = (self.value(argument, frame) for argument in call.arguments)
                return self._row_level(self.types.default(value, fallback, span), span)
            case ("truth", 1), sx.Call() as atom if atom.function.upper() in self.program.predicates:
                self.has_read_label = True
                return self._atom(atom, frame, span, truth=True)
            case (_, 1), _ if name in _MEASURES:
                return self._measure(call, frame, span)
        return self._unknown_function(call, span)

    def _function(self, name: str, arguments: tuple[sx.Expr, ...], frame: Frame) -> sx.Expr:
        operands = tuple(self.types.numeric(self.bind(argument, frame)) for argument in arguments)
        values: list[Fraction] = [operand.value for operand in operands if isinstance(operand, sx.Number)]
        if len(values) < len(operands):
            return sx.Call(name, operands)
        return sx.Number(abs(values[0]) if name == "abs" else min(values) if name == "min" else max(values))

    def _measure(self, call: sx.Call, frame: Frame, span: Span | None) -> sx.Expr:
        of = self.value(call.arguments[0], frame)
        of = self.types.numeric(of) if call.function in ("mean", "median") else self.types.formula(of)
        given = self.formula(call.given, frame) if call.given else sx.TRUE
        if sx.free_groups(of) and (self.types.kind(of) is Kind.NUMBER or call.function == "median"):
            return self.types.fail("a group cannot be part of a number", span, "write mean(x given g)")
        return sx.Measure(_MEASURES[call.function], self._row_level(of, span), self._row_level(given, span))

    def _row_level(self, node: sx.Expr, span: Span | None) -> sx.Expr:
        """Inside a formula about rows, a measure such as `median(score)` must be one number for all."""
        if any(isinstance(part, sx.Measure) and sx.free_groups(part) for part in sx.walk(node)):
            return self.types.fail("a measure inside another cannot depend on a group", span)
        return node

    def _unknown_function(self, call: sx.Call, span: Span | None) -> sx.Expr:
        name, lets = call.function, {**library(), **self.program.definitions}
        if forms := [f"{name}({', '.join(let.parameters)})" for let in lets.values() if let.name == name]:
            message = f"`{name}` does not take {counted(len(call.arguments), 'argument')}"
            return self.types.fail(message, span, f"write {' or '.join(forms)}".replace("()", ""))
        if name in ("peers", "subgroups"):
            return self.types.fail(f"`{name}` is a family of groups", span, f"write   for h in {show(call)}")
        if name in _BUILT_IN:
            usage = _USAGES.get(name, f"{name}(x)")
            usage = f"{name}(a, b) or {name}(x for g in family)" if name in ("min", "max") else usage
            return self.types.fail(f"wrong arguments for `{name}`", span, f"write {usage}")
        known = [*(let.name for let in lets.values() if let.parameters), *_BUILT_IN]
        similar = closest(name, [*known, *(found.name for found in self.program.predicates.values())])
        hint = (
            f"did you mean {similar}?" if similar else f"the metrics are {listing(dict.fromkeys(known), 12)}"
        )
        return self.types.fail(
            f"unknown metric{' or predicate' * bool(self.program.predicates)} `{name}`", span, hint
        )

    # Relations

    def _logic_variables(self, node: sx.Expr) -> frozenset[str]:
        calls = (part for part in sx.walk(node) if isinstance(part, sx.Call))
        atoms = (call for call in calls if call.function.upper() in self.program.predicates)
        return frozenset(term.name for atom in atoms for term in atom.arguments if isinstance(term, sx.Name))

    def _is_term(self, node: sx.Expr) -> bool:
        return bool(self.program.predicates) and isinstance(node, sx.Variable | sx.Column | sx.Text)

    def _atom(self, call: sx.Call, frame: Frame, span: Span | None, truth: bool) -> sx.Expr:
        declared = self.program.predicates[call.function.upper()]
        if len(call.arguments) != len(declared.arguments):
            hint = f"write {declared.name}({', '.join(declared.arguments)})"
            return self.types.fail(
                f"`{declared.name}` takes {counted(len(declared.arguments), 'argument')}", span, hint
            )
        terms: list[sx.Expr] = []
        for term in call.arguments:
            if isinstance(term, sx.Name) and term.name not in frame.parameters:
                term = sx.Variable(term.name)
            elif isinstance(term, sx.Name):
                term = self.bind(term, frame)
            if not isinstance(term, sx.Variable | sx.Text):
                return self.types.fail("an argument is a variable or a constant in quotes", term.span)
            terms.append(term)
        atom = sx.Atom(declared.name, tuple(terms), truth)
        if atom == self.special_names.row_atom:
            return sx.SCORE
        if truth and all(source.role != "truth" for source in declared.sources):
            return self.types.fail(f"`{declared.name}` has no truth", span, 'add   truth "file.tsv"   to it')
        if not truth and declared.is_open:
            hint = f"the rows are {show(self.special_names.row_atom)}" if self.special_names.row_atom else ""
            return self.types.fail(f"`{show(atom)}` is inferred, but groups must be observed", span, hint)
        return atom

    def _closed(self, bound: sx.Expr) -> sx.Expr:
        def has_own_variable(node: sx.Node) -> bool:
            if isinstance(node, sx.Variable):
                return node.name not in self.schema.names
            return not isinstance(node, sx.Exists) and any(map(has_own_variable, sx.children(node)))

        if not has_own_variable(bound):
            return bound
        formula = self.types.formula(bound)
        outside = [part for part in sx.conjuncts(formula) if not has_own_variable(part)]
        inside = sx.all_of(part for part in sx.conjuncts(formula) if has_own_variable(part))
        if sx.contains(inside, (sx.Output, sx.GroupVariable, sx.Measure)):
            return self.types.fail("a formula with variables of its own must be observed", bound.span)
        return sx.all_of([sx.Exists(inside, span=bound.span), *outside])

    def _note_assumed_values(self, formula: sx.Expr) -> None:
        for part in sx.walk(formula):
            if isinstance(part, sx.InSet) and isinstance(part.operand, sx.Name | sx.Column):
                texts = (member.value for member in part.members if isinstance(member, sx.Text))
                self.types.assumed.update((part.operand.name, text) for text in texts)
