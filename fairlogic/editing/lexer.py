"""The Pygments lexer. It takes its patterns from the TextMate grammar, so that the two agree."""

from __future__ import annotations

import json
from typing import Any, ClassVar

from pygments import token
from pygments.lexer import RegexLexer

from fairlogic.language.resources import shipped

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


def _rules() -> list[tuple[str, Any]]:
    patterns = json.loads((shipped("grammars") / "fairlogic.tmLanguage.json").read_text(encoding="utf-8"))[
        "patterns"
    ]
    own = [
        (p["match"], next(kind for scope, kind in _TOKENS.items() if p["name"].startswith(scope)))
        for p in patterns
    ]
    return [
        *own,
        (r"[^\W\d]\w*", token.Name),
        (r"[()\[\]{},:.@]", token.Punctuation),
        (r"\s", token.Whitespace),
    ]


class FairlogicLexer(RegexLexer):
    name = "fairlogic"
    aliases = ["fairlogic", "fl"]  # noqa: RUF012
    filenames = ["*.fl"]  # noqa: RUF012
    tokens: ClassVar[Any] = {"root": _rules()}
