"""The Pygments lexer. It takes its patterns from the TextMate grammar, so that the two agree."""

from __future__ import annotations

import json
from typing import Any, ClassVar

from pygments import token
from pygments.lexer import RegexLexer

from fairlogic.runtime.version import shipped

# By the start of a TextMate scope. The first that fits is taken.
_TOKENS = {
    "comment": token.Comment.Single,
    "string": token.String,
    "variable.other": token.Name.Variable,
    "variable.language": token.Name.Builtin,
    "keyword.operator": token.Operator,
    "keyword": token.Keyword,
    "constant.numeric": token.Number,
    "constant": token.Keyword.Constant,
    "entity": token.Name.Function,
}


def _token_for(scope: str) -> Any:
    return next(kind for prefix, kind in _TOKENS.items() if scope.startswith(prefix))


def _rules() -> list[tuple[str, Any]]:
    """The grammar's patterns, and then patterns for what an editor leaves uncoloured."""
    path = shipped("grammars") / "fairlogic.tmLanguage.json"
    grammar = json.loads(path.read_text(encoding="utf-8"))
    return [
        *((pattern["match"], _token_for(pattern["name"])) for pattern in grammar["patterns"]),
        (r"[^\W\d]\w*", token.Name),
        (r"[()\[\]{},:.@]", token.Punctuation),
        (r"\s", token.Whitespace),
    ]


class FairlogicLexer(RegexLexer):
    """Colours rule files for Pygments."""

    name = "fairlogic"
    aliases = ["fairlogic", "fl"]  # noqa: RUF012
    filenames = ["*.fl"]  # noqa: RUF012
    tokens: ClassVar[Any] = {"root": _rules()}
