"""A decision as a Python function that imports nothing but the standard library.

A missing number is NaN and a missing text is None. A formula is written twice where it must be: as the
test that it is known to be true, and as the test that it is known to be false.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fairlogic.data import texts
from fairlogic.export.points import Total
from fairlogic.export.reading import CellReading, unwritable
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import is_disjunction, signed_operands

_OPPOSITE = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
_READERS = r'''
def _is_blank(cell):
    if not isinstance(cell, str) and str(cell) in ("None", "nan", "NaN", "<NA>", "NaT"):
        return True
    return str(cell) == "" or str(cell).strip() in MISSING_TEXTS


def _fold(text):
    """A text without its differences of letter case, spacing and Unicode form."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("\u00df", "ss")
    return " ".join(re.sub("[\u200b\u2060\ufeff]", "", plain).split())


def _text(cell, folded=None, exact=()):
    """A cell as text, or None if it is missing. `exact` and `folded` give the spellings of the rules."""
    text = {tidy}
    if _is_blank(cell) or not text:
        return None
    if folded is None:
        return text
    if text in exact:
        return exact[text]
    key = _fold(text)
    return folded.get(key, None if key in MARKERS else key)


def _number(cell, decimal=".", currencies=(), is_single=False):
    """A cell as a number, or NaN if it is missing. Any other text raises ValueError."""
    text = _fold(str(cell))
    if _is_blank(cell) or text in MARKERS or text in MARKERS_AMONG_NUMBERS:
        return math.nan
    if isinstance(cell, str):
        text = _digits(text, decimal, currencies)
    number = float({{"true": 1, "false": 0}}.get(text, text))
    if is_single:
        number = _single(number)
    return math.nan if number in MISSING_NUMBERS else number


def _digits(text, decimal, currencies):
    """A number's text without its currency, brackets and thousands separators. 12% is 12e-2."""
    bare = text
    for sign in (*currencies, *(own for own in text if unicodedata.category(own) == "Sc")):
        bare = bare.replace(sign.lower(), "")
    if bare != text and bare.strip() == "-":
        return "0"
    separator = "[ '\u2019" + ("," if decimal == "." else ".") + "]"
    bare = re.sub(rf"(?<=\d){{separator}}(?=\d\d\d(?!\d))", "", bare).replace(decimal, ".")
    bare = re.sub(r"^\((.*)\)$", r"-\1", bare.replace(" ", ""))
    return bare.replace("\u2212", "-").replace("%", "e-2")
'''
_HELPERS = {
    "default": "def _default(x, otherwise):\n    return otherwise if x is None or x != x else x",
    "divide": "def _divide(x, y):\n    return x / y if y else math.nan",
    "min": "def _min(*xs):\n    return math.nan if any(map(math.isnan, xs)) else min(xs)",
    "max": "def _max(*xs):\n    return math.nan if any(map(math.isnan, xs)) else max(xs)",
    "abs": "def _abs(x):\n    return math.fabs(x)",
    "sqrt": "def _sqrt(x):\n    return math.sqrt(x) if x >= 0 else math.nan",
    "log": "def _log(x):\n    return math.log(x) if x > 0 else math.nan",
    "round": '''def _round(x, places):
    """Halves go away from zero. The small factor makes 1.005 a half, though its binary form is below."""
    scale = 10.0 ** abs(places)
    scaled = x * scale if places >= 0 else x / scale
    if not abs(scaled) < 2**48:
        return x
    whole = math.copysign(math.floor(abs(scaled) * (1 + 2**-51) + 0.5), x)
    return whole / scale if places >= 0 else whole * scale''',
    "exp": "def _exp(x):\n    return math.inf if x > 709.78 else math.exp(x)",
}
_SINGLE = '''
def _single(x):
    """A 32-bit number stands for its shortest digits, and not for all those that it has in 64 bits."""
    if not abs(x) < 3.4e38 or struct.unpack("f", struct.pack("f", x))[0] != x:
        return x
    shortened = (float(f"{x:.{digits}e}") for digits in range(9))
    return next(short for short in shortened if struct.pack("f", short) == struct.pack("f", x))
'''


def as_python(decision: sx.Expr, reading: CellReading, notes: Sequence[str]) -> str:
    """The module that defines `decide(row)`. `notes` hold none of the user's text."""
    translator = _Translator(reading)
    body = [f"if {translator.test(decision, True)}:", "    return 1"]
    if sx.columns_read(sx.rewrite(decision, lambda part: sx.number(0) if isinstance(part, Total) else None)):
        body.append(f"return 0 if {translator.test(decision, False)} else None")
    else:
        body.append("return 0")
    cells = [
        f"{local} = {_read(name, reader, reading)}" for (name, reader), local in translator.cells.items()
    ]
    lines = ['"""1 for the favourable decision and 0 for the other. `row` maps columns to their values."""']
    lines += [*cells, *translator.statements, *body]
    tidy = 'unicodedata.normalize("NFC", str(cell).strip())' if reading.trims else "str(cell)"
    constants: dict[str, Sequence[object]] = {
        "MISSING_TEXTS": reading.markers,
        "MISSING_NUMBERS": reading.number_markers,
        "MARKERS": texts.MARKERS,
        "MARKERS_AMONG_NUMBERS": texts.MARKERS_AMONG_NUMBERS,
    }
    parts = [
        '"""' + "\n".join(notes) + '\n"""\n\nimport math\nimport re\nimport struct\nimport unicodedata',
        "\n".join(f"{name} = {list(values)!r}" for name, values in constants.items()),
        "def decide(row):\n" + "\n".join(f"    {line}" for line in lines),
        _READERS.format(tidy=tidy).strip(),
        _SINGLE.strip(),
        *(helper for name, helper in _HELPERS.items() if name in translator.helpers),
    ]
    return "\n\n\n".join(parts) + "\n"


def _read(name: str, reader: str, reading: CellReading) -> str:
    """The call that reads a column's cell, with what is special about that column."""
    arguments: dict[str, object] = {}
    if reader == "_number":
        form = reading.number_forms[name]
        arguments["decimal"] = form.decimal != "." and form.decimal
        arguments |= {"currencies": form.currencies, "is_single": form.is_single_precision}
        arguments = {key: value for key, value in arguments.items() if value}
    elif (text := reading.text_forms[name]).is_folded:
        # A marker that the policy names is a value.
        arguments["folded"] = {own: own for own in texts.MARKERS if own not in text.markers} | dict(
            text.folded
        )
        if text.exact:
            arguments["exact"] = text.exact
    return f"{reader}({', '.join([f'row[{name!r}]', *(f'{key}={own!r}' for key, own in arguments.items())])})"


@dataclass
class _Translator:
    """Collects the cells to read, the statements that add up points, and the helpers to define."""

    reading: CellReading
    cells: dict[tuple[str, str], str] = field(default_factory=dict)
    statements: list[str] = field(default_factory=list)
    helpers: set[str] = field(default_factory=set)
    _totals: dict[Total, str] = field(default_factory=dict)

    def test(self, node: sx.Expr, wanted: bool) -> str:
        """The test that a formula is known to have this truth value."""
        match node:
            case sx.Boolean(value):
                return str(value == wanted)
            case sx.Not() | sx.And() | sx.Or() | sx.Implies():
                tests = [self.test(*operand) for operand in signed_operands(node, wanted)]
                return f"({' or '.join(tests)})" if is_disjunction(node, wanted) else " and ".join(tests)
            case sx.Compare((left, right), (sign,)):
                return self._comparison(left, sign if wanted else _OPPOSITE[sign], right)
            case sx.Compare():
                return self.test(sx.And(tuple(sx.compare(*pair) for pair in node.pairs())), wanted)
            case sx.InSet(operand, members):
                return self._membership(operand, members, wanted)
            case sx.Call("missing", (operand,)):
                if self.reading.may_be_text(operand):
                    return f"{self.value(operand, True)} is {'' if wanted else 'not '}None"
                return f"{'' if wanted else 'not '}math.isnan({self.value(operand)})"
            case sx.Call("default", (operand, sx.Boolean(False))):
                return self.test(operand, True) if wanted else f"not ({self.test(operand, True)})"
        return f"{self._plain_value(node, is_text=False)} == {int(wanted)}"

    def _comparison(self, left: sx.Expr, sign: str, right: sx.Expr) -> str:
        is_text = self.reading.compares_text(left, sign, right)
        first = self.value(left, is_text)
        second = self.value(right, is_text)
        if not is_text:
            return (
                f"({first} < {second} or {first} > {second})" if sign == "!=" else f"{first} {sign} {second}"
            )
        if isinstance(right, sx.Text):
            return f"{first} == {second}" if sign == "==" else f"{first} not in ({second}, None)"
        return f"None not in ({first}, {second}) and {first} {sign} {second}"

    def _membership(self, operand: sx.Expr, members: Sequence[sx.Expr], wanted: bool) -> str:
        is_text = max(self.reading.compares_text(operand, "==", member) for member in members)
        subject = self.value(operand, is_text)
        listed = ", ".join(self.value(member, is_text) for member in members)
        if wanted:
            return f"{subject} in [{listed}]"
        if is_text:
            return f"{subject} not in [{listed}, None]"
        return f"not math.isnan({subject}) and {subject} not in [{listed}]"

    def value(self, node: sx.Expr, is_text: bool = False) -> str:
        if self.reading.is_formula(node) and not sx.choices(node):
            return f"(1 if {self.test(node, True)} else 0 if {self.test(node, False)} else math.nan)"
        return self._plain_value(node, is_text)

    def _plain_value(self, node: sx.Expr, is_text: bool) -> str:
        match node:
            case sx.Column(name):
                return self._cell(name, "_text" if is_text else "_number")
            case sx.Text(text):
                return repr(text)
            case sx.Number(number):
                return repr(int(number) if number.denominator == 1 else float(number))
            case Total():
                return self._total(node)
            case sx.Arithmetic("/", left, right):
                return self._call("divide", [left, right])
            case sx.Arithmetic(sign, left, right):
                return f"({self.value(left)} {sign} {self.value(right)})"
            case sx.Call("case", _):
                branches = "".join(
                    f"{self.value(own, is_text)} if {self.test(test, True)} else "
                    for test, own in sx.branches(node)
                )
                return f"({branches}{'None' if is_text else 'math.nan'})"
            case sx.Call(function, operands) if function in _HELPERS:
                return self._call(function, operands, is_text)
        raise unwritable(node)

    def _call(self, helper: str, operands: Sequence[sx.Expr], is_text: bool = False) -> str:
        self.helpers.add(helper)
        return f"_{helper}({', '.join(self.value(operand, is_text) for operand in operands)})"

    def _total(self, total: Total) -> str:
        if total not in self._totals:
            name = f"points{len(self._totals) + 1 if self._totals else ''}"
            self._totals[total] = name
            self.statements.append(f"{name} = 0")
            for condition, amount in zip(total.conditions, total.amounts, strict=True):
                added = (
                    amount if isinstance(amount, sx.Number) else sx.Call("default", (amount, sx.number(0)))
                )
                self.statements += [f"if {self.test(condition, True)}:", f"    {name} += {self.value(added)}"]
        return self._totals[total]

    def _cell(self, name: str, reader: str) -> str:
        """The variable for a column: its own name, where that can clash with nothing."""
        if (name, reader) not in self.cells:
            is_plain = re.fullmatch(
                r"(?!points|column_|MISSING|MARKERS)[A-Za-z][A-Za-z0-9_]*", name
            ) and not keyword.iskeyword(name)
            is_free = name not in ("row", "math", *self.cells.values())
            self.cells[name, reader] = name if is_plain and is_free else f"column_{len(self.cells) + 1}"
        return self.cells[name, reader]
