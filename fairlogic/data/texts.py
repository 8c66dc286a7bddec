"""What a column's texts mean: which are one value, which are missing, and which may be the same thing."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations

import polars as pl

# These can be nothing but a missing value. All the lists here are in lower case.
MARKERS = (
    *("", "n/a", "n.a.", "n.a", "n / a", "n\\a", "#n/a", "#na", "#n/a n/a", "<na>", "?", "??", "???"),
    *("null", "(null)", "<null>", "[null]", "\\n", "nan", "-nan", "(blank)", "(empty)", "(missing)"),
    *("#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#nv", "1.#ind", "-1.#ind", "1.#qnan"),
    *("#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!", "#python!", "#error!"),
)
# These are missing among numbers and dates. Among words, NA may be North America.
MARKERS_AMONG_NUMBERS = ("na", "nat", ".", "..")
# A dash may as well be a zero, or a no.
_DASHES = ("-", "--", "---", "\u2013", "\u2014")
# These are honest answers to many questions, but not to one of yes or no.
_WORDS_FOR_NOTHING = ("none", "nil", "missing", "blank", "undefined", "not available", "not applicable")
ANY_MARKER = (*MARKERS, *MARKERS_AMONG_NUMBERS, *_DASHES, *_WORDS_FOR_NOTHING)
# These say that nothing is decided yet, or that nobody knows what was.
_UNDECIDED = re.compile(
    r"\W*(unknown|unk|not ?known|tb[acd]|pending|undecided|no decision|(in|under) (progress|review)|on hold"
    rf"|not (recorded|stated|specified)|unspecified|no data|{'|'.join(_WORDS_FOR_NOTHING)})\W*"
)
_TICKS = ("x", "\u2713", "\u2714", "\u2714\ufe0f", "\u2611", "\u2705", "\u221a")
# A plus or a minus makes another grade.
_REMARK = re.compile(r" ?([(\[].*[)\]]|[^\w+-]+|( [-\u2013\u2014]|[:,]) .+)$")

_YES = ("yes", "y", "true", "t", "1", "1.0", "ja", "oui", "si")
_NO = ("no", "n", "false", "f", "0", "0.0", "nein", "non")
_GRANTED = ("hired", "selected", "approved", "approve", "accepted", "accept", "granted", "admitted")
_REFUSED = ("nothired", "notselected", "rejected", "reject", "denied", "deny", "declined", "refused")
_SEXES = (("female", "f", "woman", "women", "w", "females"), ("male", "m", "man", "men", "males"))
# Each is a question's answers, and each answer its words. Alone, an F may be false, female or a grade.
_ANSWERS = (((*_YES, *_GRANTED), (*_NO, *_REFUSED)), _SEXES)
_SYNONYMS = (
    ("black", "africanamerican", "blackorafricanamerican", "blackafricanamerican"),
    ("white", "caucasian", "whitecaucasian"),
    ("hispanic", "latino", "hispanicorlatino", "hispaniclatino"),
    ("approved", "approve"),
    ("accepted", "accept"),
    ("rejected", "reject"),
    ("denied", "deny"),
    ("hired", "hire"),
)
# A column with more values than this makes no groups, so only the values that the policy names matter.
_MOST_MERGED = 20_000
_MOST_REMEMBERED = 100


def fold(texts: pl.Series) -> pl.Series:
    """The texts without their differences of letter case, spacing and Unicode form."""
    return _applied(_folded, texts)


def skeleton(texts: pl.Series) -> pl.Series:
    """The folded texts without their accents, their spaces and the marks that seldom mean anything."""
    return _applied(_skeletal, texts)


def _folded(texts: pl.Expr) -> pl.Expr:
    plain = texts.str.normalize("NFKC").str.to_lowercase().str.replace_all("\u00df", "ss")
    visible = plain.str.replace_all("[\u200b\u2060\ufeff]", "")
    return visible.str.replace_all(r"\s+", " ").str.strip_chars()


def _skeletal(texts: pl.Expr) -> pl.Expr:
    plain = _folded(texts).str.normalize("NFD").str.replace_all("[\u0300-\u036f]", "")
    plain = plain.str.replace(r"^[\"']?(.+?)[.,;:!\"']*$", "$1")
    return plain.str.replace_all(r"(\pL)[-_/.' ]+(\pL)", "$1$2").str.replace_all(" ", "")


def _applied(change: Callable[[pl.Expr], pl.Expr], texts: pl.Series) -> pl.Series:
    """A call into polars costs more than a few texts do, and the same few come again and again."""
    if len(texts) > _MOST_REMEMBERED:
        return pl.select(change(pl.lit(texts))).to_series()
    return as_texts(_remembered(change, tuple(texts)))


@lru_cache(maxsize=512)
def _remembered(change: Callable[[pl.Expr], pl.Expr], texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(pl.select(change(pl.lit(as_texts(texts)))).to_series())


def as_texts(texts: Iterable[str]) -> pl.Series:
    """A series of these texts, even if there are none."""
    return pl.Series("value", list(texts), pl.String)


def spelling_any(texts: pl.Series, words: Iterable[str]) -> pl.Series:
    """Which of the texts are one of these words, whatever their letter case and spacing."""
    if texts.is_empty():
        return pl.Series(dtype=pl.Boolean)
    return fold(texts).is_in(fold(as_texts(words)).to_list())


def marker_like(distinct: pl.Series) -> pl.Series:
    """Those of the texts that may stand for a missing value."""
    wordless = distinct.filter(distinct.cast(pl.Float64, strict=False).fill_nan(None).is_null())
    short = wordless.filter(wordless.str.strip_chars().str.len_chars() <= max(map(len, ANY_MARKER)))
    return short.filter(spelling_any(short, ANY_MARKER))


def possible_markers(values: Sequence[str]) -> list[str]:
    """Those of a text column's values that may be honest, or may stand for a missing one."""
    texts = as_texts(values)
    words = [*MARKERS_AMONG_NUMBERS, *_DASHES]
    others = skeleton(texts.filter(~spelling_any(texts, ANY_MARKER)))
    if any(_are_answers(others.to_list(), answers) for answers in _ANSWERS):
        words += _WORDS_FOR_NOTHING
    # Beside a plus, a dash is a minus.
    return [text for text in texts.filter(spelling_any(texts, words)) if text != "-" or "+" not in values]


def synonyms(values: Sequence[str]) -> list[list[str]]:
    """The sets of a column's values that may mean the same, such as `Yes` and `Y`, in their order."""
    keys = skeleton(as_texts(values)).to_list()
    known = [key for key in dict.fromkeys(keys) if key not in ANY_MARKER]
    meanings = {word: words[0] for words in _SYNONYMS for word in words}
    for answers in _ANSWERS:
        if _are_answers(known, answers):
            # Approved and accepted may be two stages, unless a plain yes or no stands beside them.
            worded = [words for words in answers if set(known) & set(words) - {*_GRANTED, *_REFUSED}]
            meanings |= {word: words[0] for words in worded for word in words}
    initials = _initials(known)
    sets = defaultdict(list)
    for value, key in zip(values, keys, strict=True):
        word = initials.get(key, key)
        sets[meanings.get(word, word)].append(value)
    return [same for same in sets.values() if len(same) > 1]


def undecided(values: Sequence[str]) -> list[str]:
    """Those of the values that say that there is no outcome, such as `Pending`."""
    return [
        text for text, key in zip(values, fold(as_texts(values)), strict=True) if _UNDECIDED.fullmatch(key)
    ]


def near_spellings(literal: str, values: Sequence[str], is_outcome: bool) -> list[str]:
    """The values that may be `literal` with a typo or, among outcomes, with a remark or an ending."""
    word, *keys = fold(as_texts([literal, *values]))
    return [
        value
        for value, key in zip(values, keys, strict=True)
        if key != word and (_is_typo(word, key) or (is_outcome and _is_same_outcome(word, key)))
    ]


def typo_pairs(values: Sequence[str]) -> list[list[str]]:
    """The pairs of values that differ by a slip of one letter."""
    spelled = zip(values, fold(as_texts(values)), strict=True)
    return [[one[0], other[0]] for one, other in combinations(spelled, 2) if _is_typo(one[1], other[1])]


def _is_typo(first: str, second: str) -> bool:
    """Whether one word differs by a slip of one letter. Codes, numerals and initials differ on purpose."""
    if len(first.split()) != len(second.split()):
        return False
    pairs = [pair for pair in zip(first.split(), second.split(), strict=True) if pair[0] != pair[1]]
    if len(pairs) != 1:
        return False
    short, long = sorted(pairs[0], key=len)
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if not at or len(long) < 4 or not (short + long).isalpha() or not long.strip("ivx"):
        return False
    if len(short) < len(long):
        return short[at:] == long[at + 1 :]
    is_swap = short[at:] == long[at : at + 2][::-1] + long[at + 2 :]
    # Iceland is not Ireland, and a trainer is no trainee.
    return is_swap or (len(long) > 4 and 1 < at < len(long) - 1 and short[at + 1 :] == long[at + 1 :])


def _is_same_outcome(word: str, other: str) -> bool:
    if word in (*_YES, *_GRANTED) and other in _TICKS:
        return True
    if any({word.replace(" ", ""), other.replace(" ", "")} <= {*words} for words in (_GRANTED, _REFUSED)):
        return True
    bare = _REMARK.sub("", other)
    return bare == word or bool(_stems(word) & _stems(bare))


def _stems(word: str) -> set[str]:
    """The word, with and without an ending. `admitted` has `admit`."""
    endings = ("", "e?d", "e?s", "e", "al", r"(?<=([a-z]))\1ed")
    stems = {re.sub(f"{ending}$", "", word) for ending in endings}
    return {stem for stem in stems if len(stem) > 2}


def _are_answers(keys: Sequence[str], answers: Sequence[Sequence[str]]) -> bool:
    """Whether a column's values answer this question: some in words, and no more than a few otherwise."""
    listed = [key for key in keys if any(key in words for words in answers)]
    others = [key for key in keys if key not in listed]
    is_worded = any(len(key) > 1 and key.isalpha() for key in listed)
    if is_worded:
        return len(others) <= 3 * len(listed)
    return bool(listed) and len(others) * 2 <= len(listed)


def _initials(keys: Sequence[str]) -> dict[str, str]:
    """The word that each single letter stands for, if every one begins just one of the other values."""
    letters = [key for key in keys if len(key) == 1 and key.isalpha()]
    words = [key for key in keys if len(key) > 2 and key.isalpha()]
    begun = {letter: [word for word in words if word[0] == letter] for letter in letters}
    if not all(begun.values()):
        return {}
    return {letter: own[0] for letter, own in begun.items() if len(own) == 1}


@dataclass(frozen=True, eq=False)
class TextCounts:
    """How often each text of a column occurs. Of very many, only spellings of the `named` are kept."""

    counts: pl.DataFrame
    named: Collection[str]
    is_cut: bool = False

    @staticmethod
    def of(cells: pl.Series, named: Collection[str], repeats: pl.Series | None = None) -> TextCounts:
        """The counts of these cells, of which each may stand for several."""
        frame = pl.DataFrame({"value": cells}).with_columns(count=1 if repeats is None else repeats)
        return TextCounts(frame.drop_nulls().cast({"count": pl.Int64}), named)._summed()

    def __add__(self, other: TextCounts) -> TextCounts:
        counts = pl.concat([self.counts, other.counts])
        return TextCounts(counts, self.named, self.is_cut or other.is_cut)._summed()

    def _summed(self) -> TextCounts:
        counts = self.counts.group_by("value").sum()
        if not self.is_cut and counts.height <= _MOST_MERGED:
            return replace(self, counts=counts)
        kept = counts.filter(spelling_any(counts["value"], self.named)) if self.named else counts.clear()
        return replace(self, counts=kept, is_cut=True)

    def merges(self) -> dict[str, str]:
        """The spelling that each other spelling of a value is read as: the commonest, or a named one."""
        texts = self.counts.sort("count", "value", descending=[True, False])["value"]
        kept_apart = {key: own for key, own in by_fold(sorted(self.named)).items() if len(own) > 1}
        keys = fold(texts)
        in_question = texts.filter(keys.is_duplicated() | keys.is_in(as_texts(kept_apart).implode()))
        merges = {}
        for key, spellings in by_fold(in_question).items():
            targets = spellings[:1]
            if key in kept_apart:
                targets = [text for text in (*spellings, *kept_apart[key]) if text in kept_apart[key]]
            for text in spellings:
                if text not in targets:
                    in_same_case = (target for target in targets if target.split() == text.split())
                    merges[text] = next(in_same_case, targets[0])
        return merges


def by_fold(texts: Iterable[str]) -> dict[str, list[str]]:
    """The texts, in their order, under what each folds to."""
    series = as_texts(texts)
    groups = defaultdict(list)
    for key, text in zip(fold(series), series, strict=True):
        groups[key].append(text)
    return dict(groups)
