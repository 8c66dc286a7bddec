"""A relational program as a table: a row for each atom of `score`, a column for each formula."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product

import polars as pl

from fairlogic.data.expressions import compile_expression
from fairlogic.data.relations import Relations
from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.program import Program
from fairlogic.language.relational_rules import resolve_atoms, variables
from fairlogic.language.schema import column_key

_ROW = "fairlogic:row"
_MOST_ALTERNATIVES = 256


def row_atom(program: Program) -> sx.Atom | None:
    """The atom that `score` or else `decision` names, or that of the only predicate with targets."""
    for name in ("score", "decision"):
        let = program.definitions.get((name, 0))
        if let is None:
            continue
        calls = [part for part in sx.walk(let.body) if isinstance(part, sx.Call)]
        atoms = [call for call in calls if call.function.upper() in program.predicates]
        if name == "score" and atoms[:1] != [let.body]:
            raise error("on relations, `score` is one atom", let.body.span, "as in   let score = Accept(P)")
        if atoms and isinstance(atom := resolve_atoms(atoms[0], program), sx.Atom):
            if not variables([atom]) or sx.contains(atom, sx.Summed):
                raise error(f"the atom of `{name}` needs plain variables, which name the rows", atom.span)
            return atom
    match [predicate for predicate in program.all(st.Predicate) if predicate.is_open]:
        case [only] if len(set(only.arguments)) == len(only.arguments):
            return sx.Atom(only.name, tuple(map(sx.Variable, only.arguments)))
    return None


def rows_of(atom: sx.Atom, relations: Relations) -> tuple[Table, pl.DataFrame]:
    """The table, with a column for each variable, and each row's `target` index or observed `value`."""
    relation = relations.by_name[atom.predicate]
    matches = _matches(atom, relation.targets if relation.is_open else relation.atoms, relations)
    table = Table(TableSource(matches.select(variables([atom]))))
    return table, matches.select(target="fairlogic:target", value="fairlogic:value")


def with_atom_values(table: Table, nodes: Iterable[sx.Node], relations: Relations) -> Table:
    """Work out a column for each atom and existential formula in `nodes`."""
    return table.with_values(_values(nodes, table.original(), list(table.names), relations))


def _values(
    nodes: Iterable[sx.Node], rows: pl.DataFrame, row_variables: list[str], relations: Relations
) -> dict[sx.Expr, pl.Series]:
    values: dict[sx.Expr, pl.Series] = {}
    for part in dict.fromkeys(part for node in nodes for part in _outermost(node)):
        if isinstance(part, sx.Atom):
            values[part] = _value(part, rows, relations)
        else:
            values[part] = _exists(part, rows.select(row_variables), relations)
    return values


def _outermost(node: sx.Node) -> list[sx.Atom | sx.Exists]:
    if isinstance(node, sx.Atom | sx.Exists):
        return [node]
    return [part for child in sx.children(node) for part in _outermost(child)]


def _matches(atom: sx.Atom, atoms: pl.DataFrame, relations: Relations) -> pl.DataFrame:
    """The listed atoms that fit `atom`, with its variables as text columns."""
    names = relations.by_name[atom.predicate].arguments
    atoms = relations.decoded(atoms, names)
    first: dict[str, str] = {}
    for name, term in zip(names, atom.arguments, strict=True):
        if isinstance(term, sx.Text):
            atoms = atoms.filter(pl.col(name) == term.value)
        elif isinstance(term, sx.Variable):
            atoms = atoms.filter(pl.col(name) == pl.col(first.setdefault(term.name, name)))
    return atoms.select(
        pl.exclude(names).name.prefix("fairlogic:"),
        *(pl.col(column).alias(variable) for variable, column in first.items()),
    )


def _listed(atom: sx.Atom, relations: Relations) -> pl.DataFrame:
    """The matches of `atom` among its predicate's atoms, or among their truths if it names a truth."""
    relation = relations.by_name[atom.predicate]
    if atom.truth:
        return _matches(atom, relation.truth, relations)
    return _matches(atom, relation.atoms, relations)


def _value(atom: sx.Atom, rows: pl.DataFrame, relations: Relations) -> pl.Series:
    """The atom's value in each row. An unlisted atom is 0, and an unlisted truth is unknown."""
    listed = _listed(atom, relations)
    if keys := variables([atom]):
        values = rows.select(keys).join(listed, on=keys, how="left", maintain_order="left")["fairlogic:value"]
    else:
        values = pl.repeat(listed["fairlogic:value"].first(), rows.height, dtype=pl.Float64, eager=True)
    if atom.truth:
        return values
    return values.fill_null(0.0)


def _exists(node: sx.Exists, rows: pl.DataFrame, relations: Relations) -> pl.Series:
    """Whether, in each row, some choice of the other variables makes the formula true."""
    holds = pl.repeat(False, rows.height, eager=True)
    for literals in _alternatives(node.body, node):
        choices = rows.with_row_index(_ROW)
        pending = [atom for literal in literals if (atom := _needs_listed(literal))]
        while pending:
            atom = max(pending, key=lambda other: len(set(variables([other])) & set(choices.columns)))
            pending.remove(atom)
            names = variables([atom])
            shared = [name for name in names if name in choices.columns]
            if len(shared) == len(names):
                continue
            listed = _listed(atom, relations).select(names)
            if shared:
                choices = choices.join(listed, on=shared, how="inner")
            else:
                choices = choices.join(listed, how="cross")
        formula = sx.all_of(literals)
        for name in variables([formula]):
            if name not in choices.columns:
                hint = (
                    "bind it by a plain atom; for `none`, name the formula with `let`, then negate the name"
                )
                raise error(f"`{name}` is not bound to any values", node.span, hint)
        inner = _values([formula], choices, rows.columns, relations)
        choices = choices.with_columns(series.alias(column_key(part) or "") for part, series in inner.items())
        witnesses = choices.filter(compile_expression(formula, choices.schema))
        holds = holds.scatter(witnesses[_ROW].unique(), True)
    return holds


def _needs_listed(literal: sx.Expr) -> sx.Atom | None:
    """The atom that must be above 0, and so be listed, for `literal` to hold."""
    match literal:
        case sx.Compare((sx.Atom() as atom, sx.Number(bound)), (sign,)) if sign in (">", ">=", "=="):
            if bound > 0 or (bound == 0 and sign == ">"):
                return atom
    return None


def _alternatives(formula: sx.Expr, whole: sx.Exists) -> list[list[sx.Expr]]:
    """`formula` as a disjunction of conjunctions."""
    if isinstance(formula, sx.Or):
        return [literals for operand in formula.operands for literals in _alternatives(operand, whole)]
    if not isinstance(formula, sx.And):
        return [[formula]]
    alternatives: list[list[sx.Expr]] = [[]]
    for operand in formula.operands:
        alternatives = [left + right for left, right in product(alternatives, _alternatives(operand, whole))]
        if len(alternatives) > _MOST_ALTERNATIVES:
            raise error("this formula has too many alternatives", whole.span, "name its parts with `let`")
    return alternatives
