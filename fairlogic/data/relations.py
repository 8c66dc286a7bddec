"""A relational program's atoms, with constants as integer codes so that joins are quick."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from fairlogic.data.atom_files import AtomList, argument_columns, inline_atoms, read_atoms
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, InputError, raise_errors
from fairlogic.language.printer import show
from fairlogic.language.program import Program, path_of

_INTEGER = r"^\s*[+-]?[0-9]{1,18}\s*$"


@dataclass(frozen=True)
class PredicateData:
    """What is listed for one predicate, by role: observed, targets or truth."""

    name: str
    arity: int
    lists: Mapping[str, Sequence[AtomList]]
    integer_arguments: frozenset[int]


@dataclass(frozen=True, eq=False)
class Relation:
    """One predicate's atoms.

    `atoms` has a code for each argument, then `value` if the atom is observed or `target`, its index, if not.
    """

    name: str
    arity: int
    is_open: bool
    atoms: pl.DataFrame
    truth: pl.DataFrame
    integer_arguments: frozenset[int]

    @property
    def arguments(self) -> list[str]:
        """The names of the columns that hold the arguments."""
        return argument_columns(self.arity)

    @property
    def targets(self) -> pl.DataFrame:
        """The atoms whose values are to be inferred."""
        return self.atoms.filter(pl.col("target").is_not_null())


@dataclass(frozen=True, eq=False)
class Relations:
    """All of a program's relations. `constants` is sorted, so codes compare as their text does."""

    by_name: Mapping[str, Relation]
    constants: pl.Series
    target_count: int

    def code(self, constant: str) -> int | None:
        """A constant's code, or None if no atom has the constant."""
        position = self.constants.search_sorted(constant)
        if position < self.constants.len() and self.constants[position] == constant:
            return position
        return None

    def decoded(self, frame: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """The frame with the codes in these columns turned back into text."""
        return frame.with_columns(self.constants.gather(frame[name]).alias(name) for name in columns)


def atom_text(predicate: str, constants: Sequence[str]) -> str:
    """A ground atom as a rule file writes it."""
    return show(sx.Atom(predicate, tuple(map(sx.Text, constants))))


def load_relations(program: Program) -> Relations:
    """The relations that a program declares. The mistakes in all their files are raised together."""
    mistakes: list[Diagnostic] = []
    predicates = []
    for declared in program.all(st.Predicate):
        try:
            predicates.append(_read(declared))
        except InputError as failure:
            mistakes += failure.diagnostics
    raise_errors(mistakes)
    return _encode(predicates)


def _read(declared: st.Predicate) -> PredicateData:
    name = declared.name
    arity = len(declared.arguments)
    lists = {}
    for role in dict.fromkeys(source.role for source in declared.sources):
        sources = [source for source in declared.sources if source.role == role]
        files = [source.content for source in sources if isinstance(source.content, sx.Text)]
        lists[role] = [read_atoms(path_of(file), name, arity, file.span) for file in files]
        lists[role].append(inline_atoms(sources, name, arity))
    return PredicateData(name=name, arity=arity, lists=lists, integer_arguments=declared.integers)


def _encode(predicates: Sequence[PredicateData]) -> Relations:
    predicates = [_with_plain_integers(predicate) for predicate in predicates]
    columns = [
        listed.atoms[name].unique()
        for predicate in predicates
        for lists in predicate.lists.values()
        for listed in lists
        for name in argument_columns(predicate.arity)
    ]
    constants = pl.concat([pl.Series(dtype=pl.String), *columns]).unique().sort()
    codes = pl.Enum(constants)
    relations = {}
    target_count = 0
    for predicate in predicates:
        observed = predicate.lists.get("observed", ())
        targets = predicate.lists.get("targets", ())
        truth = predicate.lists.get("truth", ())
        atoms = _encoded(predicate, [*observed, *targets], codes)
        index = pl.int_range(pl.len(), dtype=pl.Int32) - sum(listed.atoms.height for listed in observed)
        atoms = atoms.with_columns(
            value=pl.when(index < 0).then("value"), target=pl.when(index >= 0).then(index + target_count)
        )
        target_count += sum(listed.atoms.height for listed in targets)
        relations[predicate.name] = Relation(
            name=predicate.name,
            arity=predicate.arity,
            is_open="targets" in predicate.lists,
            atoms=atoms,
            truth=_encoded(predicate, truth, codes),
            integer_arguments=predicate.integer_arguments,
        )
    return Relations(by_name=relations, constants=constants, target_count=target_count)


def _with_plain_integers(predicate: PredicateData) -> PredicateData:
    """The data with each integer id in one spelling, so that 007 is 7."""

    def plain(listed: AtomList) -> AtomList:
        names = [argument_columns(predicate.arity)[position] for position in predicate.integer_arguments]
        if not names:
            return listed
        for name in names:
            is_bad = ~listed.atoms[name].str.contains(_INTEGER)
            if is_bad.any():
                row = int(is_bad.arg_true()[0])
                message = f"{show(sx.Text(listed.atoms[name][row]))} is not a whole number"
                raise listed.error_at(
                    row, message, f"this argument of {predicate.name} is declared an integer"
                )
        integers = pl.col(names).str.strip_chars().cast(pl.Int64).cast(pl.String)
        return replace(listed, atoms=listed.atoms.with_columns(integers))

    return replace(
        predicate, lists={role: list(map(plain, lists)) for role, lists in predicate.lists.items()}
    )


def _encoded(predicate: PredicateData, lists: Sequence[AtomList], codes: pl.Enum) -> pl.DataFrame:
    names = argument_columns(predicate.arity)
    empty = pl.DataFrame(schema={**dict.fromkeys(names, pl.String), "value": pl.Float64})
    texts = pl.concat([empty, *(listed.atoms.drop("line") for listed in lists)])
    atoms = texts.with_columns(pl.col(names).cast(codes).to_physical().cast(pl.UInt32))
    if atoms.select(names).n_unique() < atoms.height:
        raise _repeat_error(predicate, lists, texts.select(names))
    return atoms


def _repeat_error(predicate: PredicateData, lists: Sequence[AtomList], keys: pl.DataFrame) -> InputError:
    starts = list(accumulate((listed.atoms.height for listed in lists), initial=0))

    def located(position: int) -> tuple[AtomList, int]:
        index = max(index for index, start in enumerate(starts[:-1]) if start <= position)
        return lists[index], position - starts[index]

    packed = keys.to_struct()
    again = int((~packed.is_first_distinct()).arg_true()[0])
    listed, row = located(again)
    earlier, earlier_row = located(packed.to_list().index(packed[again]))
    is_both = earlier in predicate.lists.get("observed", ()) and listed in predicate.lists.get("targets", ())
    problem = "is both observed and a target" if is_both else "is listed twice"
    line = earlier.atoms["line"][earlier_row]
    earlier_place = earlier.file
    if line:
        earlier_place += f":{line}"
    hint = f"it is also in {earlier_place}; remove one of the two"
    return listed.error_at(row, f"{atom_text(predicate.name, keys.row(again))} {problem}", hint)
