"""A whole program: a rule file with all that it `use`s, checked for what needs no data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from fairlogic.language import statements as st
from fairlogic.language.diagnostics import (
    Diagnostic,
    Place,
    Source,
    Span,
    closest,
    error,
    listing,
    raise_errors,
)
from fairlogic.language.parser import parse_statements
from fairlogic.language.psl_layout import parse_psl
from fairlogic.language.resources import shipped
from fairlogic.language.syntax import Name, Number, Text
from fairlogic.language.text_files import read_source

LANGUAGE_VERSION = 1
MAX_BINS, MAX_CHARACTERS, MAX_USE_DEPTH = 1000, 1_000_000, 50
PSL_CONFIGS = (".json", ".yaml", ".yml", ".data")
# What `init` writes where it has no evidence for a guess.
FILL_IN = "FILL_IN"
_LIBRARY = "metrics.fl"

S = TypeVar("S", bound=st.Statement)
Definitions = dict[tuple[str, int], st.Let]


@dataclass(frozen=True)
class Program:
    """`statements` has each `use` replaced by what it takes in; `written` is the file itself."""

    statements: tuple[st.Statement, ...]
    written: tuple[st.Statement, ...]
    source: Source

    def all(self, kind: type[S]) -> list[S]:
        return [statement for statement in self.statements if isinstance(statement, kind)]

    def one(self, kind: type[S]) -> S | None:
        """The file's own statement of this kind, or else the first that it takes in."""
        return next((found for found in (*self.written, *self.statements) if isinstance(found, kind)), None)

    def in_split(self, split: str) -> Program:
        """Without the data and rules that are kept for another stage than `learn` or `infer`."""
        kept = [s for s in self.statements if not isinstance(s, st.Rule) or s.split in (None, split)]
        narrowed = (_in_split(s, split) if isinstance(s, st.Predicate) else s for s in kept)
        return replace(self, statements=tuple(narrowed))

    @property
    def has_learning_data(self) -> bool:
        return any(source.split == "learn" for found in self.all(st.Predicate) for source in found.sources)

    @cached_property
    def definitions(self) -> Definitions:
        """By name and number of parameters."""
        return {(let.name, len(let.parameters)): let for let in self.all(st.Let)}

    @cached_property
    def predicates(self) -> dict[str, st.Predicate]:
        """By name in capitals: as in PSL, predicates ignore letter case."""
        return {predicate.name.upper(): predicate for predicate in self.all(st.Predicate)}


def _in_split(predicate: st.Predicate, split: str) -> st.Predicate:
    sources = [source for source in predicate.sources if source.split in (None, split)]
    # A predicate with targets in any split is open in all.
    return replace(predicate, sources=(*sources, *[st.PredicateSource("targets", ())] * predicate.is_open))


@cache
def library() -> Definitions:
    return load_program(shipped("models") / _LIBRARY).definitions


def path_of(literal: Text) -> Path:
    """A path in a rule file is relative to that file."""
    path = (literal.span.source.folder if literal.span else Path()) / literal.value
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def load_program(path: Path, at: Span | None = None) -> Program:
    if not path.exists() and not at and (ready := shipped("models") / f"{path}.fl").is_file():
        path = ready
    program = parse_program(read_source(path, at), path)
    if path.suffix.lower() != ".data":
        return program
    # PSL's older data file names no rules.
    candidates = sorted(path.parent.glob("*.psl"))
    candidates = [file for file in candidates if file.stem == path.stem] or candidates
    if len(candidates) != 1:
        raise error(f"{path} holds data but no rules", at, f"name the rules too:   model.psl --data {path}")
    return with_psl_data(load_program(candidates[0]), path)


def with_psl_data(program: Program, path: Path) -> Program:
    """`program` with the predicates of a PSL config or `.data` file in place of its own."""
    given = [s for s in _parse(read_source(path, None)) if isinstance(s, st.Predicate | st.PslOptions)]
    own = [s for s in program.statements if not isinstance(s, st.Predicate | st.PslOptions)]
    return _checked(replace(program, statements=(*given, *own)))


def parse_program(source: Source, path: Path | None = None) -> Program:
    written = _parse(source)
    own = [path.resolve()] if path else []
    return _checked(Program(_with_own_definitions(list(_take_in(written, own, set(own)))), written, source))


def joined_program(sources: Sequence[Source]) -> Program:
    """The program of a rule file and of the files that it uses, all given. Only shipped ones are read."""
    ready = {name for file in shipped("models").glob("*.fl") for name in (file.stem, file.name)}
    written = [_parse(source) for source in sources]
    names = {Path(source.name).name for source in sources[1:]}
    kept = tuple(
        statement
        for own in written
        for statement in own
        if not isinstance(statement, st.Use) or statement.path.value in ready - names
    )
    return Program(_with_own_definitions(list(_take_in(kept, [], set()))), written[0], sources[0])


def _with_own_definitions(statements: list[st.Statement]) -> tuple[st.Statement, ...]:
    """A definition in a shipped policy is a default, which gives way to the user's."""
    lets = [found for found in statements if isinstance(found, st.Let)]
    defaults = [let for let in lets if let.span and let.span.source.folder == shipped("models")]
    own = {let.name for let in lets if not any(let is default for default in defaults)}
    # Two policies may also have one default.
    first = {let.name: let for let in reversed(defaults)}
    replaced = {
        id(let)
        for let in defaults
        if let.name in own or (let == first[let.name] and let is not first[let.name])
    }
    return tuple(found for found in statements if id(found) not in replaced)


def _checked(program: Program) -> Program:
    raise_errors(_unfilled_lines(program))
    raise_errors([*_repeated_names(program), *_bad_numbers(program), *_mixed_kinds_of_data(program)])
    return program


def _parse(source: Source) -> tuple[st.Statement, ...]:
    if source.name.lower().endswith(PSL_CONFIGS):
        from fairlogic.language.psl_config import parse_config

        return parse_config(source)
    if len(source.text) > MAX_CHARACTERS:
        raise error(
            f"this passes the limit of {MAX_CHARACTERS:,} characters for a rule file", Place(source.name)
        )
    statements = parse_psl(source) if source.name.lower().endswith(".psl") else parse_statements(source)
    for position, statement in enumerate(statements):
        if isinstance(statement, st.Version) and statement.number.value != LANGUAGE_VERSION:
            message = f"this release reads version {LANGUAGE_VERSION} of the language"
            raise error(message, statement.span, "upgrade fairlogic")
        if isinstance(statement, st.Version) and position:
            raise error("the version must be the first statement", statement.span)
    for kind in (st.Data, st.Model):
        for repeat in [statement for statement in statements if isinstance(statement, kind)][1:]:
            raise error(f"a rule file has one `{kind.__name__.lower()}` statement", repeat.span)
    return statements


def _take_in(
    statements: tuple[st.Statement, ...], chain: list[Path], seen: set[Path]
) -> Iterator[st.Statement]:
    for statement in statements:
        if not isinstance(statement, st.Use):
            yield statement
            continue
        path = _used_path(statement.path)
        resolved = path.resolve()
        if resolved in chain:
            cycle = " -> ".join(file.name for file in [*chain[chain.index(resolved) :], resolved])
            raise error(f"these files use each other: {cycle}", statement.span)
        if len(chain) > MAX_USE_DEPTH:
            raise error(f"files use one another more than {MAX_USE_DEPTH} levels deep", statement.span)
        if resolved not in seen and resolved != shipped("models") / _LIBRARY:
            seen.add(resolved)
            yield from _take_in(_parse(read_source(path, statement.path.span)), [*chain, resolved], seen)


def _used_path(literal: Text) -> Path:
    local, ready = path_of(literal), {file.stem: file for file in sorted(shipped("models").glob("*.fl"))}
    if literal.value in ready:
        return ready[literal.value]
    for candidate in (local, Path(f"{local}.fl"), ready.get(literal.value.removesuffix(".fl"))):
        if candidate and candidate.is_file():
            return candidate
    similar = closest(literal.value, [*ready, *(file.name for file in local.parent.glob("*.*"))])
    hint = f'did you mean "{similar}"?' if similar else f"the shipped files are {listing(ready, 20)}"
    raise error(f'there is no file or shipped policy "{literal.value}"', literal.span, hint)


def _unfilled_lines(program: Program) -> Iterator[Diagnostic]:
    """An error for each placeholder that `init` left, so that no command gives a verdict without it."""
    placeholder = Name(FILL_IN)
    for let in program.all(st.Let):
        if let.body == placeholder:
            hint = f'replace {FILL_IN} with a column and its favourable value, as in   hired == "yes"'
            yield Diagnostic(f"`{let.name}` is still to be filled in", let.body.span, hint)
    for statement in program.all(st.Sensitive):
        if statement.attributes == (placeholder,):
            hint = f"replace {FILL_IN} with the columns that must not matter, as in   sex, race"
            yield Diagnostic("the sensitive attributes are still to be filled in", statement.span, hint)


def _repeated_names(program: Program) -> Iterator[Diagnostic]:
    named: list[tuple[object, str, Span | None]] = [
        *(((let.name, len(let.parameters)), let.name, let.span) for let in program.all(st.Let)),
        *((found.name.upper(), found.name, found.span) for found in program.all(st.Predicate)),
    ]
    first: dict[object, Span | None] = {}
    for key, name, span in named:
        earlier = first.setdefault(key, span)
        if earlier and earlier is not span:
            yield Diagnostic(
                f"`{name}` is defined twice", span, f"first in {earlier.source.name}:{earlier.line}"
            )
    for let in program.all(st.Let):
        if len(set(let.parameters)) < len(let.parameters):
            yield Diagnostic(f"two parameters of `{let.name}` have one name", let.span)
    bins: dict[str, object] = {}
    for statement in program.all(st.Sensitive):
        for attribute in statement.attributes if statement.bins else ():
            if bins.setdefault(attribute.name, statement.bins) != statement.bins:
                yield Diagnostic(f"`{attribute.name}` already has other bins", statement.span)


def _bad_numbers(program: Program) -> Iterator[Diagnostic]:
    for statement in program.all(st.Sensitive):
        bins = statement.bins
        if bins and len(statement.attributes) > 1:
            yield Diagnostic("bins are for one attribute", statement.span, "give each attribute its own line")
        if isinstance(bins, Number) and not (bins.value.denominator == 1 and 2 <= bins.value <= MAX_BINS):
            yield Diagnostic(f"the number of bins is a whole number from 2 to {MAX_BINS}", bins.span)
        if isinstance(bins, tuple) and any(a.value >= b.value for a, b in pairwise(bins)):
            yield Diagnostic("the edges of bins must rise", statement.span)
    for line in program.statements:
        level = line.scope.confidence if isinstance(line, st.Require | st.Report) else None
        if level and not 0.5 <= level.value < 1:
            yield Diagnostic("a confidence level is from 50% to below 100%", level.span, "write `at 95%`")
        if isinstance(line, st.Require) and line.weight and line.weight.value < 0:
            yield Diagnostic("the weight of a `prefer` cannot be negative", line.weight.span)


def _mixed_kinds_of_data(program: Program) -> Iterator[Diagnostic]:
    for statement in program.statements if program.predicates else ():
        if isinstance(statement, st.Data | st.Model):
            message = (
                "a program works on a table (`data`, `model`) or on relations (`predicate`), not on both"
            )
            yield Diagnostic(message, statement.span)
