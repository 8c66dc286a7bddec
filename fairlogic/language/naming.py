"""What a policy's own names do to the shipped ones: they replace some, and may just miss others."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import SequenceMatcher

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.built_ins import BUILT_INS
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, diagnose, folded, refusal
from fairlogic.language.printer import show
from fairlogic.language.program import Program, is_shipped, library

# These have a meaning even if no `let` gives one, so a slip in one would go unseen.
_OUTCOMES = ("decision", "score")
# How alike two names must be. A constant that nothing uses has no other purpose than to be a setting.
_ALIKE = 0.8
_ALIKE_IF_CONSTANT = 0.6


def redefinitions(program: Program) -> Iterator[Diagnostic]:
    """A note for each metric or function to which the policy gives a meaning of its own."""
    replaced = {let.name for let in program.replaced if let.parameters}
    for let in program.all(st.Let):
        arity = len(let.parameters)
        built_in = BUILT_INS.get(let.name)
        is_known = (let.name, arity) in library() or (built_in is not None and built_in.accepts(arity))
        if (is_known or let.name in replaced) and not is_shipped(let):
            message = f"`{let.name}` has the policy's own definition, in place of the shipped one"
            yield diagnose(Code.REDEFINED, message, let.span, name=let.name)


def near_misses(program: Program) -> Iterator[Diagnostic]:
    """An error for each definition that nothing uses, and whose name is nearly that of a setting."""
    nodes = [node for statement in program.statements for node in sx.walk(statement)]
    used = {node.name for node in nodes if isinstance(node, sx.Name)}
    used |= {node.function for node in nodes if isinstance(node, sx.Call)}
    lets = program.all(st.Let)
    settings = [let.name for let in lets if is_shipped(let)]
    outcomes = [name for name in _OUTCOMES if (name, 0) not in program.definitions]
    for let in lets:
        if is_shipped(let) or let.name in (*used, *_OUTCOMES):
            continue
        is_constant = not any(isinstance(node, sx.Name | sx.Column) for node in sx.walk(let.body))
        least = dict.fromkeys(outcomes, _ALIKE) | dict.fromkeys(
            settings, _ALIKE_IF_CONSTANT if is_constant else _ALIKE
        )
        likeness = {name: SequenceMatcher(None, folded(let.name), name).ratio() for name in least}
        if near := [name for name in least if likeness[name] >= least[name]]:
            meant = max(near, key=likeness.__getitem__)
            message = f"nothing uses `{let.name}`, so `{meant}` keeps its usual meaning"
            hint = f"write   let {meant} = …   or remove this line"
            yield refusal(Code.UNUSED_NAME, message, let.span, hint, name=let.name, meant=meant)


def misscaled_settings(program: Program) -> Iterator[Diagnostic]:
    """An error for a ready policy's share that is set above 1, as a percentage without its sign is."""
    for default in program.replaced:
        own = program.definitions.get((default.name, 0))
        match default.body, own and own.body:
            case sx.Number(share), sx.Number(value) as written if 0 <= share < 1 < value:
                message = f"`{default.name}` is a share, and {show(written)} is more than the whole"
                hint = f"for a percentage, write   let {default.name} = {show(sx.Number(value))}%"
                yield refusal(Code.UNSURE_SCALE, message, written.span, hint, name=default.name)
