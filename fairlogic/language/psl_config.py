"""PSL's runtime config (JSON or YAML) and its older `.data` file, as statements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from fairlogic.language import statements as st
from fairlogic.language.config_nodes import ConfigNode, read_config
from fairlogic.language.diagnostics import (
    Diagnostic,
    InputError,
    Source,
    closest,
    error,
    listing,
    raise_errors,
    warning,
)
from fairlogic.language.psl_layout import parse_psl
from fairlogic.language.syntax import Text
from fairlogic.language.text_files import read_source

_ROLES = {"observations": "observed", "targets": "targets", "truth": "truth"}
_SPLITS = ("all", "learn", "validation", "infer")
_INTEGER_TYPES = ("UniqueIntID", "Integer", "Long")
_TYPES = ("UniqueStringID", "String", "Double", *_INTEGER_TYPES)
_EVALUATORS = ("Discrete", "Continuous", "AUC", "Ranking", "Categorical")
_INTEGER_IDS, _RESULTS_FOLDER = "runtime.db.intids", "runtime.inference.output.results.dir"
_MOST_ARGUMENTS = 64


def parse_config(source: Source) -> tuple[st.Statement, ...]:
    root = read_config(source)
    reader = _Reader(root)
    statements = reader.data_file() if source.name.lower().endswith(".data") else reader.runtime_config()
    return (*statements, reader.options())


class _Reader:
    def __init__(self, root: ConfigNode) -> None:
        self._root, self._fields = root, root.fields()
        self._options: dict[str, ConfigNode] = {}
        self._honoured = {_INTEGER_IDS, _RESULTS_FOLDER}
        self._ignored: list[str] = []
        if "predicates" not in self._fields:
            raise root.error("this PSL config has no `predicates`")

    def options(self) -> st.PslOptions:
        ignored = list(
            dict.fromkeys([*(name for name in self._options if name not in self._honoured), *self._ignored])
        )
        message = f"these options of {self._root.source.name} are not honoured: {listing(ignored, 100)}"
        folder = self._options.get(_RESULTS_FOLDER)
        return st.PslOptions((warning(message),) if ignored else (), folder.text() if folder else None)

    def runtime_config(self) -> list[st.Statement]:
        self._only(self._root, "rules", "predicates", "options", *_SPLITS[1:])
        blocks: dict[str | None, ConfigNode] = {None: self._root}
        blocks |= {name: self._fields[name] for name in _SPLITS[1:] if name in self._fields}
        rules: list[st.Statement] = []
        for split, block in blocks.items():
            fields = self._only(block, "rules", "options") if split else self._fields
            self._options |= fields["options"].fields() if "options" in fields else {}
            rules += (
                [replace(rule, split=split) for rule in _rules(fields["rules"])] if "rules" in fields else []
            )
        predicates: dict[str, st.Predicate] = {}
        for key, node in self._fields["predicates"].entries():
            _declare(self._predicate(key, node), predicates)
        return [*predicates.values(), *rules]

    def _only(self, node: ConfigNode, *known: str) -> dict[str, ConfigNode]:
        """A key that is nearly a known one is a slip that would drop data or rules in silence."""
        for key, _ in node.entries():
            if key.text() not in known and (similar := closest(key.text(), known)):
                raise key.error(f"unknown key `{key.text()}`", f"did you mean `{similar}`?")
            self._ignored += [key.text()] if key.text() not in known else []
        return node.fields()

    def _predicate(self, key: ConfigNode, node: ConfigNode) -> st.Predicate:
        fields = self._only(node, *_ROLES, "types", "arity", "force-open", "evaluations", "options")
        sources = [source for role in _ROLES if role in fields for source in _sources(role, fields[role])]
        if "force-open" in fields and fields["force-open"].flag():
            sources.append(st.PredicateSource("targets", ()))
        self._ignored += fields["options"].fields() if "options" in fields else ()
        declared = self._declared(key, fields)
        evaluation = self._evaluation(fields.get("evaluations"), len(declared.arguments))
        return replace(declared, sources=tuple(sources), evaluation=evaluation)

    def _declared(self, key: ConfigNode, fields: Mapping[str, ConfigNode]) -> st.Predicate:
        """The name, arity and types."""
        name, slash, written = key.text().partition("/")
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise key.error("a predicate's name is a letter, then letters, digits or _")
        types = fields["types"].items() if "types" in fields else []
        for kind in (kind for kind in types if kind.text() not in _TYPES):
            raise kind.error(f"unknown type `{kind.text()}`", f"the types are {listing(_TYPES)}")
        stated = {*[written.strip()] * bool(slash), *[str(len(types))] * bool(types)}
        stated |= {fields["arity"].text()} if "arity" in fields else set()
        if len(stated) != 1 or (arity := stated.pop()) not in map(str, range(1, _MOST_ARGUMENTS + 1)):
            raise key.error(
                f"{name} needs one number of arguments", f'write "{name}/2", or list as many `types`'
            )
        positions = range(int(arity))
        integer_ids = _INTEGER_IDS in self._options and self._options[_INTEGER_IDS].flag()
        integers = (i for i in positions if (types[i].text() in _INTEGER_TYPES if types else integer_ids))
        return st.Predicate(
            name, tuple(f"A{i + 1}" for i in positions), (), frozenset(integers), span=key.span
        )

    def _evaluation(self, node: ConfigNode | None, arity: int) -> st.Evaluation:
        evaluation, own = st.Evaluation(), dict[str, ConfigNode]()
        for item in node.items() if node else ():
            fields = (
                self._only(item, "evaluator", "options", "primary")
                if item.is_mapping
                else {"evaluator": item}
            )
            name = fields.get("evaluator", item).text().rpartition(".")[2]
            self._ignored += [] if name.removesuffix("Evaluator") in _EVALUATORS else [name]
            own |= fields["options"].fields() if "options" in fields else {}
            evaluation = replace(evaluation, categories=(arity - 1,)) if "Categorical" in name else evaluation
        for name, value in {**self._options, **own}.items():
            try:
                if name.endswith("evaluator.threshold"):
                    evaluation = replace(evaluation, threshold=float(value.text()))
                elif name == "categoricalevaluator.categoryindexes" and evaluation.categories:
                    positions = (range(arity)[int(index)] for index in value.text().split(":"))
                    evaluation = replace(evaluation, categories=tuple(positions))
                elif name == "eval.includeobs":
                    evaluation = replace(evaluation, with_observed=value.flag())
                elif not name.endswith("evaluator.representative"):
                    self._ignored += [name] if name in own else []
                    continue
            except (ValueError, IndexError):
                raise value.error(f"this is not a possible `{name}`") from None
            self._honoured.add(name)
        return evaluation

    def data_file(self) -> list[st.Statement]:
        """Here a predicate is declared open or closed."""
        fields = self._only(self._root, "predicates", *_ROLES)
        predicates: dict[str, st.Predicate] = {}
        for key, node in fields["predicates"].entries():
            settings = {
                name: value
                for item in node.items()
                if item.is_mapping
                for name, value in item.fields().items()
            }
            words = {item.text(): item for item in node.items() if not item.is_mapping}
            for word in words.keys() - {"open", "closed", "block"}:
                raise words[word].error(f"unknown property `{word}`", "write open or closed")
            declared = self._declared(key, settings)
            opening = () if "closed" in words else (st.PredicateSource("targets", ()),)
            _declare(replace(declared, sources=opening), predicates)
        for role in (role for role in _ROLES if role in fields):
            for key, node in fields[role].entries():
                if (known := predicates.get(key.text().partition("/")[0].upper())) is None:
                    raise key.error(f"unknown predicate `{key.text()}`", "declare it under `predicates`")
                if role == "targets" and not known.is_open:
                    raise key.error(f"{known.name} is closed, so it cannot have targets", "declare it open")
                predicates[known.name.upper()] = replace(
                    known, sources=(*known.sources, *_sources(role, node))
                )
        return list(predicates.values())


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
    for key, _ in node.entries() if node.is_mapping else ():
        if key.text() not in _SPLITS:
            raise key.error(f"unknown split `{key.text()}`", f"the splits are {listing(_SPLITS)}")
    for split, listed in (node.fields() if node.is_mapping else {"all": node}).items():
        for item in listed.items():
            cells = tuple(Text(cell.text(), span=cell.span) for cell in item.items())
            content = cells if item.is_list or not cells else cells[0]
            yield st.PredicateSource(_ROLES[role], content, None if split == "all" else split, span=item.span)


def _rules(node: ConfigNode) -> list[st.Rule]:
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
