"""PSL's runtime config (JSON or YAML) and its older `.data` file, as statements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fairlogic.language import statements as st
from fairlogic.language.codes import Code
from fairlogic.language.config_nodes import ConfigNode, read_config
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    Source,
    closest,
    diagnose,
    error,
    listing,
    raise_errors,
)
from fairlogic.language.psl_layout import parse_psl
from fairlogic.language.syntax import Text
from fairlogic.language.text_files import read_source

_ROLES = {"observations": "observed", "targets": "targets", "truth": "truth"}
_SPLITS = ("all", "learn", "validation", "infer")
_INTEGER_TYPES = ("UniqueIntID", "Integer", "Long")
_TYPES = ("UniqueStringID", "String", "Double", *_INTEGER_TYPES)
_EVALUATORS = ("Discrete", "Continuous", "AUC", "Ranking", "Categorical")
_INTEGER_IDS = "runtime.db.intids"
_RESULTS_FOLDER = "runtime.inference.output.results.dir"
# A source with no rows, which only marks its predicate as open.
_NO_TARGETS = st.PredicateSource(role="targets", content=())
_MOST_ARGUMENTS = 64


def parse_config(source: Source) -> tuple[st.Statement, ...]:
    """The predicates and rules of a PSL config or `.data` file, and then its options."""
    reader = _Reader(read_config(source))
    is_data_file = source.name.lower().endswith(".data")
    statements = reader.data_file() if is_data_file else reader.runtime_config()
    return (*statements, reader.options())


class _Reader:
    """Reads one config, and keeps track of the options that have no effect here."""

    def __init__(self, root: ConfigNode) -> None:
        self._root = root
        self._fields = root.fields()
        self._options: dict[str, ConfigNode] = {}
        self._honoured = {_INTEGER_IDS, _RESULTS_FOLDER}
        self._ignored: list[str] = []
        if "predicates" not in self._fields:
            raise root.error("this PSL config has no `predicates`")

    def options(self) -> st.PslOptions:
        """The results folder, and a warning about ignored options. Call it after the rest is read."""
        ignored = [name for name in self._options if name not in self._honoured] + self._ignored
        warnings = []
        if ignored:
            names = listing(dict.fromkeys(ignored), 100)
            message = f"these options of {self._root.source.name} are not honoured: {names}"
            warnings.append(diagnose(Code.IGNORED_OPTIONS, message, options=list(dict.fromkeys(ignored))))
        folder = self._options.get(_RESULTS_FOLDER)
        return st.PslOptions(warnings=tuple(warnings), results_folder=folder.text() if folder else None)

    def runtime_config(self) -> list[st.Statement]:
        """The predicates and rules of a JSON or YAML config."""
        self._only(self._root, "rules", "predicates", "options", *_SPLITS[1:])
        blocks: dict[str | None, ConfigNode] = {None: self._root}
        blocks |= {name: self._fields[name] for name in _SPLITS[1:] if name in self._fields}
        rules: list[st.Statement] = []
        for split, block in blocks.items():
            fields = self._only(block, "rules", "options") if split else self._fields
            if "options" in fields:
                self._options |= fields["options"].fields()
            if "rules" in fields:
                rules += [replace(rule, split=split) for rule in _rules(fields["rules"])]
        predicates: dict[str, st.Predicate] = {}
        for key, node in self._fields["predicates"].entries():
            _declare(self._predicate(key, node), predicates)
        return [*predicates.values(), *rules]

    def _only(self, node: ConfigNode, *known: str) -> dict[str, ConfigNode]:
        """The fields of `node`. Keys other than the `known` ones are noted as ignored."""
        for key, _ in node.entries():
            if key.text() in known:
                continue
            # A key that is nearly a known one is a slip that would drop data or rules in silence.
            if similar := closest(key.text(), known):
                raise key.error(f"unknown key `{key.text()}`", f"did you mean `{similar}`?")
            self._ignored.append(key.text())
        return node.fields()

    def _predicate(self, key: ConfigNode, node: ConfigNode) -> st.Predicate:
        fields = self._only(node, *_ROLES, "types", "arity", "force-open", "evaluations", "options")
        sources = [source for role in _ROLES if role in fields for source in _sources(role, fields[role])]
        if "force-open" in fields and fields["force-open"].flag():
            sources.append(_NO_TARGETS)
        if "options" in fields:
            self._ignored += fields["options"].fields()
        declared = self._declared(key, fields)
        evaluation = self._evaluation(fields.get("evaluations"), len(declared.arguments))
        return replace(declared, sources=tuple(sources), evaluation=evaluation)

    def _declared(self, key: ConfigNode, fields: Mapping[str, ConfigNode]) -> st.Predicate:
        """A predicate with its name, arity and types, but no data yet."""
        name = key.text().partition("/")[0]
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise key.error("a predicate's name is a letter, then letters, digits or _")
        types = _argument_types(fields)
        arity = _arity(key, fields, types)
        has_integer_ids = _INTEGER_IDS in self._options and self._options[_INTEGER_IDS].flag()
        integers = [position for position, kind in enumerate(types) if kind in _INTEGER_TYPES]
        if has_integer_ids and not types:
            integers = list(range(arity))
        return st.Predicate(
            name=name,
            arguments=tuple(f"A{position + 1}" for position in range(arity)),
            sources=(),
            integers=frozenset(integers),
            span=key.span,
        )

    def _evaluation(self, node: ConfigNode | None, arity: int) -> st.Evaluation:
        """How a predicate is evaluated, from its `evaluations` and the config's options."""
        evaluation = st.Evaluation()
        local_options: dict[str, ConfigNode] = {}
        evaluators = node.items() if node else []
        for evaluator in evaluators:
            name, options = self._evaluator(evaluator)
            local_options |= options
            if "Categorical" in name:
                evaluation = replace(evaluation, categories=(arity - 1,))
        for name, value in (self._options | local_options).items():
            try:
                updated = _with_option(evaluation, name, value, arity)
            except (ValueError, IndexError):
                raise value.error(f"this is not a possible `{name}`") from None
            if updated is not None:
                evaluation = updated
                self._honoured.add(name)
            elif name in local_options:
                self._ignored.append(name)
        return evaluation

    def _evaluator(self, node: ConfigNode) -> tuple[str, dict[str, ConfigNode]]:
        """The class name and options of an evaluator, which is written as a name or as a mapping."""
        fields = self._only(node, "evaluator", "options", "primary") if node.is_mapping else {}
        name = fields.get("evaluator", node).text().rpartition(".")[2]
        if name.removesuffix("Evaluator") not in _EVALUATORS:
            self._ignored.append(name)
        options = fields["options"].fields() if "options" in fields else {}
        return name, options

    def data_file(self) -> list[st.Statement]:
        """The predicates of a `.data` file, which declares them first and lists their files after."""
        fields = self._only(self._root, "predicates", *_ROLES)
        predicates: dict[str, st.Predicate] = {}
        for key, node in fields["predicates"].entries():
            _declare(self._open_or_closed(key, node), predicates)
        for role in _ROLES:
            if role in fields:
                _add_sources(role, fields[role], predicates)
        return list(predicates.values())

    def _open_or_closed(self, key: ConfigNode, node: ConfigNode) -> st.Predicate:
        """A predicate as a `.data` file declares it: open unless it is said to be closed."""
        settings: dict[str, ConfigNode] = {}
        for item in node.items():
            if item.is_mapping:
                settings |= item.fields()
        words = {item.text(): item for item in node.items() if not item.is_mapping}
        for word, item in words.items():
            if word not in ("open", "closed", "block"):
                raise item.error(f"unknown property `{word}`", "write open or closed")
        declared = self._declared(key, settings)
        if "closed" in words:
            return declared
        return replace(declared, sources=(_NO_TARGETS,))


def _add_sources(role: str, section: ConfigNode, predicates: dict[str, st.Predicate]) -> None:
    """Give `predicates` the files that one section of a `.data` file lists."""
    for key, node in section.entries():
        name = key.text().partition("/")[0].upper()
        predicate = predicates.get(name)
        if predicate is None:
            raise key.error(f"unknown predicate `{key.text()}`", "declare it under `predicates`")
        if role == "targets" and not predicate.is_open:
            raise key.error(f"{predicate.name} is closed, so it cannot have targets", "declare it open")
        predicates[name] = replace(predicate, sources=(*predicate.sources, *_sources(role, node)))


def _argument_types(fields: Mapping[str, ConfigNode]) -> list[str]:
    if "types" not in fields:
        return []
    types = []
    for node in fields["types"].items():
        if node.text() not in _TYPES:
            raise node.error(f"unknown type `{node.text()}`", f"the types are {listing(_TYPES)}")
        types.append(node.text())
    return types


def _arity(key: ConfigNode, fields: Mapping[str, ConfigNode], types: list[str]) -> int:
    """The number of arguments, on which `Name/2`, `types` and `arity` must agree."""
    name, slash, after_slash = key.text().partition("/")
    stated = set()
    if slash:
        stated.add(after_slash.strip())
    if types:
        stated.add(str(len(types)))
    if "arity" in fields:
        stated.add(fields["arity"].text())
    possible = {str(arity) for arity in range(1, _MOST_ARGUMENTS + 1)}
    if len(stated) != 1 or not stated <= possible:
        raise key.error(f"{name} needs one number of arguments", f'write "{name}/2", or list as many `types`')
    return int(stated.pop())


def _with_option(evaluation: st.Evaluation, name: str, value: ConfigNode, arity: int) -> st.Evaluation | None:
    """`evaluation` with one option applied, or None if that option is not honoured."""
    if name.endswith("evaluator.threshold"):
        return replace(evaluation, threshold=float(value.text()))
    if name == "categoricalevaluator.categoryindexes" and evaluation.categories:
        # Indexing a range checks the index, and counts a negative one from the end.
        positions = (range(arity)[int(index)] for index in value.text().split(":"))
        return replace(evaluation, categories=tuple(positions))
    if name == "eval.includeobs":
        return replace(evaluation, with_observed=value.flag())
    if name.endswith("evaluator.representative"):
        return evaluation
    return None


def _declare(predicate: st.Predicate, predicates: dict[str, st.Predicate]) -> None:
    """Add `predicate` under its name in capitals. A repeat is accepted if it says the same."""
    first = predicates.setdefault(predicate.name.upper(), predicate)
    if replace(predicate, name=first.name) == first and predicate.evaluation == first.evaluation:
        return
    assert first.span is not None
    raise error(
        f"`{predicate.name}` is defined twice, in different ways",
        predicate.span,
        f"keep either this one or the one in line {first.span.line}",
    )


def _sources(role: str, node: ConfigNode) -> Iterator[st.PredicateSource]:
    """The files and rows of one role, which are a list, or lists by split."""
    by_split = {"all": node}
    if node.is_mapping:
        for key, _ in node.entries():
            if key.text() not in _SPLITS:
                raise key.error(f"unknown split `{key.text()}`", f"the splits are {listing(_SPLITS)}")
        by_split = node.fields()
    for name, listed in by_split.items():
        split = None if name == "all" else name
        for item in listed.items():
            cells = tuple(Text(cell.text(), span=cell.span) for cell in item.items())
            is_row = item.is_list or not cells
            content = cells if is_row else cells[0]
            yield st.PredicateSource(role=_ROLES[role], content=content, split=split, span=item.span)


def _rules(node: ConfigNode) -> list[st.Rule]:
    """The rules that a config lists, or those of the file that it names."""
    if not node.is_list and not node.is_null:
        sources = [read_source(node.source.folder / node.text(), node.span)]
    else:
        # Padded to its place, so that a mistake in a rule is shown on the config's own line.
        pads = (("\n" * (item.span.line - 1) + " " * item.span.column, item.text()) for item in node.items())
        sources = [replace(node.source, text=pad + text) for pad, text in pads]
    rules: list[st.Rule] = []
    mistakes: list[Diagnostic] = []
    for source in sources:
        try:
            rules += [rule for rule in parse_psl(source) if isinstance(rule, st.Rule)]
        except InputError as failure:
            mistakes += failure.diagnostics
    raise_errors(mistakes)
    return rules
