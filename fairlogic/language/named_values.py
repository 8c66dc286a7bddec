"""The texts that a policy names for each column, which must be known before the table is read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import folded
from fairlogic.language.program import Program


def with_named_values(cells: st.Cells, programs: Sequence[Program]) -> st.Cells:
    """`cells`, with the texts that these programs compare each column with, and the columns they search."""
    spellings: dict[tuple[str, str], set[str]] = {}
    for program in programs:
        for key, own in _spellings_named(program).items():
            # Two files that each have one spelling of a value do not tell the spellings apart.
            if key not in spellings or len(own) > 1:
                spellings[key] = spellings.get(key, set()) | own
    named = frozenset((column, text) for (column, _), own in spellings.items() for text in own)
    uses = {use for program in programs for statement in program.statements for use in _uses(statement)}
    # A column that also makes groups, or is compared, holds values.
    free = frozenset(name for name, is_searched in uses if is_searched and (name, False) not in uses)
    return replace(cells, named_texts=named, free_texts=free, grouped_names=_grouped(programs))


def _grouped(programs: Sequence[Program]) -> frozenset[str]:
    """The names after `sensitive` or in a loop, less those that have bins or meet a number."""
    grouped: set[str] = set()
    numeric: set[str] = set()
    for program, part in ((own, part) for own in programs for part in _parts(own)):
        if isinstance(part, st.Sensitive):
            (numeric if part.bins else grouped).update(_names(part.attributes))
        elif isinstance(part, sx.Loop):
            grouped.update(
                _names(
                    [own for family in part.families for own in sx.walk(family) if isinstance(own, sx.Expr)]
                )
            )
        elif isinstance(part, sx.Compare | sx.InSet | sx.InRange):
            leaves = [leaf for side in sx.operands(part) for leaf in _leaves(side, program)]
            numeric.update(_names(leaves) if any(isinstance(own, sx.Number) for own in leaves) else ())
    return frozenset(grouped - numeric)


def _spellings_named(program: Program) -> dict[tuple[str, str], set[str]]:
    """The texts that a program compares a column with, by the folded column and the folded text."""
    spellings = defaultdict(set)
    for sides in (sides for part in _parts(program) for sides in _equated(part)):
        leaves = [leaf for side in sides for leaf in _leaves(side, program)]
        texts = [leaf.value for leaf in leaves if isinstance(leaf, sx.Text)]
        for column, text in product(_names(leaves), texts):
            spellings[column, folded(text)].add(text)
    return spellings


def _uses(statement: st.Statement) -> Iterator[tuple[str, bool]]:
    """Each name whose cells the policy reads, and whether it only looks for words in them."""
    pending: list[tuple[sx.Node, bool]] = [(statement, False)]
    while pending:
        part, is_searched = pending.pop()
        if isinstance(part, sx.Name | sx.Column):
            yield folded(part.name), is_searched
        elif isinstance(part, st.SensitiveTerms):
            pending.append((part.column, True))
        elif not isinstance(part, st.Model) and not sx.is_call(part, "missing"):
            pending += [(child, is_searched or isinstance(part, sx.Mentions)) for child in sx.children(part)]


def _parts(program: Program) -> Iterator[sx.Node]:
    """Every node, and those of each definition that is called, with the call's arguments filled in."""
    for statement in program.statements:
        for part in sx.walk(statement):
            yield part
            if not isinstance(part, sx.Call):
                continue
            if let := program.definitions.get((part.function, len(part.arguments))):
                arguments = dict(zip(map(sx.Name, let.parameters), part.arguments, strict=True))
                yield from sx.walk(sx.substitute(let.body, arguments))


def _equated(node: sx.Node) -> list[tuple[sx.Expr, ...]]:
    """The expressions that `node` tests for equality."""
    if isinstance(node, sx.InSet):
        return [(node.operand, *node.members)]
    if isinstance(node, sx.Compare):
        return [(left, right) for left, sign, right in node.pairs() if sign in ("==", "!=", "=")]
    return []


def _leaves(node: sx.Expr, program: Program) -> list[sx.Expr]:
    """What `node` can stand for, through definitions, `case` and `default`."""
    seen: dict[sx.Expr, None] = {}
    pending = [node]
    while pending:
        if (current := pending.pop()) in seen:
            continue
        seen[current] = None
        pending += sx.choices(current)
        if isinstance(current, sx.Name) and (let := program.definitions.get((current.name, 0))):
            pending.append(let.body)
    return list(seen)


def _names(nodes: Sequence[sx.Expr]) -> list[str]:
    return [folded(node.name) for node in nodes if isinstance(node, sx.Name | sx.Column)]
