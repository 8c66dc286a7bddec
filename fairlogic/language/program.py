"""A whole program: a rule file with all that it `use`s, checked for what needs no data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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
from fairlogic.language.syntax import Name, Number, Text
from fairlogic.language.text_files import read_source
from fairlogic.runtime.version import shipped

LANGUAGE_VERSION = 1
MAX_BINS = 1000
MAX_CHARACTERS = 1_000_000
MAX_USE_DEPTH = 50
PSL_CONFIGS = (".json", ".yaml", ".yml", ".data")
# What `init` writes where it has no evidence for a guess.
FILL_IN = "FILL_IN"
_LIBRARY = "metrics.fl"

S = TypeVar("S", bound=st.Statement)
Definitions = dict[tuple[str, int], st.Let]


@dataclass(frozen=True)
class Program:
    """A parsed rule file. `statements` has each `use` written out; `written` is the file itself."""

    statements: tuple[st.Statement, ...]
    written: tuple[st.Statement, ...]
    source: Source
    # The definitions of ready policies that the file's own have replaced.
    replaced: tuple[st.Let, ...] = ()
    # The files that `use` took in.
    used: tuple[Source, ...] = ()

    def all(self, kind: type[S]) -> list[S]:
        """The statements of this kind, in order."""
        return [statement for statement in self.statements if isinstance(statement, kind)]

    def sensitive_names(self) -> list[st.Identifier]:
        """The attributes that `sensitive` statements name, in order and with any repeats."""
        names: list[st.Identifier] = []
        for statement in self.statements:
            if isinstance(statement, st.Sensitive | st.SensitiveTerms):
                names += statement.attributes
            elif isinstance(statement, st.SensitiveProbabilities):
                names.append(statement.attribute)
        return names

    def one(self, kind: type[S]) -> S | None:
        """The file's own statement of this kind, or else the first that it takes in."""
        for statement in (*self.written, *self.statements):
            if isinstance(statement, kind):
                return statement
        return None

    @property
    def data_path(self) -> Text | None:
        """The table's path as `data` writes it. None if the caller must give the table."""
        statement = self.one(st.Data)
        return statement.path if statement else None

    def in_split(self, split: str) -> Program:
        """The program for one stage, `learn` or `infer`, without the data and rules kept for another."""
        statements = []
        for statement in self.statements:
            if isinstance(statement, st.Rule) and statement.split not in (None, split):
                continue
            if isinstance(statement, st.Predicate):
                statement = _in_split(statement, split)
            statements.append(statement)
        return replace(self, statements=tuple(statements))

    @property
    def has_learning_data(self) -> bool:
        """Whether some predicate has data that only learning reads."""
        sources = (source for predicate in self.all(st.Predicate) for source in predicate.sources)
        return any(source.split == "learn" for source in sources)

    @cached_property
    def definitions(self) -> Definitions:
        """The `let`s, by name and number of parameters."""
        return {(let.name, len(let.parameters)): let for let in self.all(st.Let)}

    @cached_property
    def probable(self) -> dict[str, st.SensitiveProbabilities]:
        """The attributes that are known by probability, by name."""
        return {statement.attribute.name: statement for statement in self.all(st.SensitiveProbabilities)}

    @cached_property
    def predicates(self) -> dict[str, st.Predicate]:
        """The predicates, by name in capitals: as in PSL, they ignore letter case."""
        return {predicate.name.upper(): predicate for predicate in self.all(st.Predicate)}


def _in_split(predicate: st.Predicate, split: str) -> st.Predicate:
    sources = [source for source in predicate.sources if source.split in (None, split)]
    # A predicate with targets in any split is open in all.
    if predicate.is_open:
        sources.append(st.PredicateSource(role="targets", content=()))
    return replace(predicate, sources=tuple(sources))


@cache
def library() -> Definitions:
    """The shipped metrics, which every program can call."""
    return load_program(shipped("models") / _LIBRARY).definitions


def path_of(literal: Text) -> Path:
    """The path that a rule file names, which is relative to that file."""
    folder = literal.span.source.folder if literal.span else Path()
    path = folder / literal.value
    if path.is_relative_to(Path.cwd()):
        return path.relative_to(Path.cwd())
    return path


def load_program(path: Path, at: Span | None = None) -> Program:
    """Read and check a rule file, a PSL file or a shipped policy. `at` is where it was named."""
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
    data_kinds = (st.Predicate, st.PslOptions)
    config = _parse(read_source(path, None))
    data = [statement for statement in config if isinstance(statement, data_kinds)]
    rest = [statement for statement in program.statements if not isinstance(statement, data_kinds)]
    return _checked(replace(program, statements=(*data, *rest)))


def parse_program(source: Source, path: Path | None = None) -> Program:
    """Parse and check a rule file's text, with all that it uses. `path` is its file, if it has one."""
    written = _parse(source)
    chain = [path.resolve()] if path else []
    seen: dict[Path, Source | None] = dict.fromkeys(chain)
    program = _program_of(list(_take_in(written, chain, seen)), written, source)
    return _checked(replace(program, used=tuple(filter(None, seen.values()))))


def _program_of(taken_in: list[st.Statement], written: tuple[st.Statement, ...], source: Source) -> Program:
    statements = _without_overridden_defaults(taken_in)
    replaced = tuple(
        let for let in taken_in if isinstance(let, st.Let) and is_shipped(let) and let not in statements
    )
    return Program(statements=statements, written=written, source=source, replaced=replaced)


def joined_program(sources: Sequence[Source], ready: Mapping[str, Path]) -> Program:
    """The program of a rule file and of the files that it uses, all given. Only shipped ones are read.

    `ready` has the files to read in place of some ready policies. Raises `InputError` if a file is lacking.
    """
    files = [[own for own in _parse(source) if _is_written_in(own, source)] for source in sources]
    uses = [own for file in files for own in file if isinstance(own, st.Use)]
    given = [Path(source.name).name for source in sources[1:]]
    policies = {file.stem: file for file in shipped("models").glob("*.fl")} | dict(ready)
    used: set[str] = set()
    taken: dict[Path, None] = {}
    for use in uses:
        name = use.path.value
        own = {Path(name).name, f"{Path(name).name}.fl"} & set(given)
        if own and name not in policies:
            used |= own
        elif path := policies.get(name.removesuffix(".fl")):
            taken[path] = None
        else:
            raise error(f'it lacks the file "{name}", which it uses')
    for place, name in enumerate(given, 1):
        # A config that no file uses gave the data, and nothing else.
        if name not in used and name.lower().endswith(PSL_CONFIGS):
            files[place] = [own for own in files[place] if isinstance(own, st.Predicate)]
    for path in (path for path in taken if path.name != _LIBRARY):
        source = replace(read_source(path, None), folder=shipped("models"))
        files.append(list(_take_in(_parse(source), chain=[], seen=dict.fromkeys(taken))))
    statements = [own for file in files for own in file if not isinstance(own, st.Use)]
    return _program_of(statements, tuple(files[0]), sources[0])


def _is_written_in(statement: st.Statement, source: Source) -> bool:
    """A PSL config may take its rules from another file."""
    return statement.span is None or statement.span.source.name == source.name


def _without_overridden_defaults(statements: list[st.Statement]) -> tuple[st.Statement, ...]:
    """Drop each definition of a shipped policy that the user's replaces, or that repeats the first."""
    user_names = {let.name for let in statements if isinstance(let, st.Let) and not is_shipped(let)}
    first_defaults: dict[str, st.Let] = {}
    kept = []
    for statement in statements:
        if isinstance(statement, st.Let) and is_shipped(statement):
            first = first_defaults.setdefault(statement.name, statement)
            is_repeat = statement == first and statement is not first
            if statement.name in user_names or is_repeat:
                continue
        kept.append(statement)
    return tuple(kept)


def is_shipped(let: st.Let) -> bool:
    """Whether a definition is a ready policy's."""
    return let.span is not None and let.span.source.folder == shipped("models")


def _checked(program: Program) -> Program:
    raise_errors(_unfilled_lines(program))
    raise_errors(
        [
            *_repeated_names(program),
            *_conflicting_bins(program),
            *_redefined_probabilities(program),
            *_bad_numbers(program),
            *_mixed_kinds_of_data(program),
        ]
    )
    return program


def _redefined_probabilities(program: Program) -> Iterator[Diagnostic]:
    for statement in program.all(st.SensitiveProbabilities):
        name = statement.attribute.name
        if program.probable[name] != statement or (name, 0) in program.definitions:
            yield Diagnostic(f"`{name}` is defined twice", statement.span, "remove one, or rename it")


def _parse(source: Source) -> tuple[st.Statement, ...]:
    if source.name.lower().endswith(PSL_CONFIGS):
        from fairlogic.language.psl_config import parse_config

        return parse_config(source)
    if len(source.text) > MAX_CHARACTERS:
        raise error(
            f"this passes the limit of {MAX_CHARACTERS:,} characters for a rule file", Place(source.name)
        )
    statements = parse_psl(source) if source.name.lower().endswith(".psl") else parse_statements(source)
    _check_single_statements(statements)
    return statements


def _check_single_statements(statements: tuple[st.Statement, ...]) -> None:
    """Check the statements that a file has at most one of: its version, `data` and `model`."""
    for position, statement in enumerate(statements):
        if isinstance(statement, st.Version) and statement.number.value != LANGUAGE_VERSION:
            message = f"this release reads version {LANGUAGE_VERSION} of the language"
            raise error(message, statement.span, "upgrade fairlogic")
        if isinstance(statement, st.Version) and position:
            raise error("the version must be the first statement", statement.span)
    for kind in (st.Data, st.Model):
        of_kind = [statement for statement in statements if isinstance(statement, kind)]
        if len(of_kind) > 1:
            raise error(f"a rule file has one `{kind.__name__.lower()}` statement", of_kind[1].span)


def _take_in(
    statements: tuple[st.Statement, ...], chain: list[Path], seen: dict[Path, Source | None]
) -> Iterator[st.Statement]:
    """`statements` with each `use` written out. `chain` is the files being read; `seen`, all so far."""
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
            seen[resolved] = source = read_source(path, statement.path.span)
            yield from _take_in(_parse(source), [*chain, resolved], seen)


def _used_path(literal: Text) -> Path:
    local = path_of(literal)
    ready = {file.stem: file for file in sorted(shipped("models").glob("*.fl"))}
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
        *(
            (predicate.name.upper(), predicate.name, predicate.span)
            for predicate in program.all(st.Predicate)
        ),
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


def _conflicting_bins(program: Program) -> Iterator[Diagnostic]:
    bins: dict[str, object] = {}
    for statement in program.all(st.Sensitive):
        if not statement.bins:
            continue
        for attribute in statement.attributes:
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
    if not program.predicates:
        return
    for statement in program.statements:
        is_only_optional = isinstance(statement, st.Data) and statement == st.Data(
            optional=statement.optional
        )
        if isinstance(statement, st.Data | st.Model) and not is_only_optional:
            message = (
                "a program works on a table (`data`, `model`) or on relations (`predicate`), not on both"
            )
            yield Diagnostic(message, statement.span)
