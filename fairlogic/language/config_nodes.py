"""A JSON or YAML file as nodes that know their place, so that a mistake can be shown."""

from __future__ import annotations

import re
from dataclasses import dataclass

import yaml

from fairlogic.language.diagnostics import InputError, Source, Span, error

_TEXT_OR_NOISE = re.compile(r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(//[^\n]*|#[^\n]*|/\*.*?\*/|\t)""", re.DOTALL)


@dataclass(frozen=True)
class ConfigNode:
    """A value in a config. Scalars stay text, so that the id `007` and the constant `no` are kept."""

    node: yaml.Node
    source: Source

    @property
    def span(self) -> Span:
        """Where the value stands in its file."""
        return Span(self.source, self.node.start_mark.index, self.node.end_mark.index)

    @property
    def is_mapping(self) -> bool:
        """Whether this holds keys with values."""
        return isinstance(self.node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        """Whether this is a list."""
        return isinstance(self.node, yaml.SequenceNode)

    @property
    def is_null(self) -> bool:
        """Whether this is `null`, or was left empty."""
        return self.node.tag.endswith(":null")

    def text(self) -> str:
        """The text of a single value."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("a single value is needed here")
        # JSON writes a rare character as two escapes, which YAML leaves apart.
        return str(self.node.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def flag(self) -> bool:
        """The value of `true` or `false`, in any letter case."""
        if (text := self.text().lower()) not in ("true", "false"):
            raise self.error("true or false is needed here")
        return text == "true"

    def items(self) -> list[ConfigNode]:
        """The items of a list. A single value counts as a list of one."""
        if self.is_list:
            return [ConfigNode(item, self.source) for item in self.node.value]
        return [] if self.is_null else [self]

    def entries(self) -> list[tuple[ConfigNode, ConfigNode]]:
        """The keys and values of a mapping, in order and with any repeats."""
        if not (self.is_mapping or self.is_null):
            raise self.error("keys with values are needed here")
        pairs = self.node.value if self.is_mapping else []
        return [(ConfigNode(key, self.source), ConfigNode(value, self.source)) for key, value in pairs]

    def fields(self) -> dict[str, ConfigNode]:
        """The values of a mapping by key. A repeated key is a mistake."""
        by_key: dict[str, ConfigNode] = {}
        for key, value in self.entries():
            if key.text() in by_key:
                raise key.error(f"`{key.text()}` is given twice")
            by_key[key.text()] = value
        return by_key

    def error(self, message: str, hint: str = "") -> InputError:
        """The exception for a mistake in this value."""
        return error(message, self.span, hint)


def _blank_noise(match: re.Match[str]) -> str:
    """Spaces for a comment or a tab, so that no position moves. Quoted text stays."""
    if match[1]:
        return re.sub(r"[^\n]", " ", match[0])
    return match[0]


def read_config(source: Source) -> ConfigNode:
    """The root of a config. JSON is read as the YAML that it is, with comments and tabs blanked."""
    text = source.text
    if source.name.lower().endswith(".json"):
        text = _TEXT_OR_NOISE.sub(_blank_noise, text)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as failure:
        start = failure.problem_mark.index if failure.problem_mark else 0
        problem = re.sub(r"'?<stream end>'?", "the end of the file", failure.problem or "bad syntax")
        raise error(
            problem, Span(source, start, start + 1), "check the commas, quotes and brackets"
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise error("this file cannot be read as JSON or YAML", Span(source, 0, 1)) from None
    if root is None:
        raise error("this file is empty", Span(source, 0, 1))
    return ConfigNode(root, source)
