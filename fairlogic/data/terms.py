"""Finds an attribute's terms in a text, and spells another term as the one that it replaces was typed.

A term with a capital is a name. Names also count without their accents, and inside addresses.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

# Names that are also everyday English words, as in "Greg will mark exams".
_WORDS = """
    amber angel april art ash august autumn baker banks barber bell bill bishop black bob booker brook brown
    buck bud carol carpenter carter chance charity chase chip chuck clay cliff cook crystal daisy dale dawn
    day dean destiny diamond don drew duke earl faith fields fisher ford foster fox frank gene glen
    grace grant gray green guy harmony hall harper hazel heather hill holly hope hunt hunter iris ivy jack
    jade joy king lance lane lee lily long love major mark mason max may melody miles miller nick page pat
    pearl penny porter precious price ray reed rice rich rob robin rod rose ruby sage sandy skip sky smith
    stone sue summer sun violet wade walker ward warren west white will wood young
"""
_WORD_NAMES = frozenset(_WORDS.split())
_WORD = re.compile(r"\w+")
# The part of an address that its owner chose: before an @, in a link's path or host, or a user name.
_ADDRESS = re.compile(
    r"(?<![\w.+'-])([\w.+'-]+)@[\w.-]*|@([\w.]+)|\w\.\w+/(\S+)|www\.([\w-]+)(?![\w.-]*/)"
    r"|\b(\w*(?:_|[a-z]\d)\w*)"
)
_SIGN_OF_ADDRESS = re.compile(r"[@/_]|www\.|[a-z]\d")
_SENTENCE_START = re.compile(r"(?:^|[.!?:;\n•*-])\s*$")
# "Will relocate", but not "Will has" or "May worked".
_AUXILIARY = re.compile(r"(?:Will|May) (?!(?:\w*s|\w*ed|had|and)\b)[a-z]")
_VERB_OF_NAME = re.compile(r" (?:has|had|is|was|\w+ed)\b")
# A short name may be in a longer run of letters by chance. These are for 0, 1 and 2 ends that touch a letter.
_FEWEST_LETTERS = (1, 3, 5)
_TELLING_LETTERS = 4


@dataclass(frozen=True)
class Mention:
    """A place where a text has a term. `word` is 0 or -1 if it has only the first or last word of a name.

    One that is not sure counts only if the text has no sure term of its kind, or has this very term.
    """

    start: int
    end: int
    kind: str
    term: str
    is_sure: bool = True
    in_address: bool = False
    word: int | None = None


class TermFinder:
    """Finds the terms of several kinds. A term that two kinds share is of the later one."""

    def __init__(self, kinds: Mapping[str, Sequence[str]]) -> None:
        self._kind_of = {term: kind for kind, terms in kinds.items() for term in terms}
        self._by_first_word: dict[str, list[str]] = defaultdict(list)
        for term in reversed(self._kind_of):
            self._by_first_word[next(iter(_WORD.findall(_plain(term))), "")].append(term)
        self._names = {name: _letters(name) for name in self._kind_of if _is_name(name)}

    def mentions(self, text: str) -> list[Mention]:
        """The terms of a text, in order. Of two that overlap the longer is taken, as "african american"."""
        plain = _plain(text)
        first_words = sorted(self._by_first_word.keys() & {"", *_WORD.findall(plain)})
        terms = [term for word in first_words for term in self._by_first_word[word]]
        whole = [own for term in terms for own in self._as_words(text, plain, term, term)]
        # Of Maria and María, the one that is spelled as in the text comes first.
        whole.sort(key=lambda own: text[own.start : own.end].lower() != own.term.lower())
        addresses = list(_addresses(plain))
        inside = {place for start, address in addresses for place in range(start, start + len(address))}
        in_prose = (own.term for own in _apart(whole) if own.start not in inside)
        named = [term for term in dict.fromkeys(in_prose) if term in self._names]
        in_addresses = [
            own
            for start, address in addresses
            for name in (*named, *self._names_within(_letters(address)))
            for own in self._in_address(start, address, name, name)
        ]
        parts = [own for name in named for own in self._parts(text, plain, addresses, name)]
        candidates = _apart([*in_addresses, *whole, *parts])
        sure = {own.term for own in candidates if own.is_sure}
        sure_kinds = {self._kind_of[term] for term in sure}
        return [own for own in candidates if own.term in sure or own.kind not in sure_kinds]

    def _names_within(self, letters: str) -> list[str]:
        return [name for name, own in self._names.items() if own in letters]

    def _as_words(self, text: str, plain: str, term: str, spelling: str) -> Iterator[Mention]:
        """Where `spelling`, which is the term or a word of it, stands as whole words."""
        is_word_name = _is_name(term) and _plain(spelling) in _WORD_NAMES
        for match in _as_phrase(spelling).finditer(plain):
            start, end = match.span()
            typed = text[start:end]
            is_sure = True
            if is_word_name and typed.islower():
                if text[:start].strip():
                    continue
                is_sure = False
            elif is_word_name:
                # "Mark exams" has its capital from the sentence.
                opens_sentence = _SENTENCE_START.search(text, max(0, start - 8), start)
                if opens_sentence and _AUXILIARY.match(text, start):
                    continue
                may_be_word = opens_sentence and _precedes_word(text, end)
                is_sure = not text.isupper() and (not may_be_word or bool(_VERB_OF_NAME.match(text, end)))
            elif not _is_name(term) and _accents(typed) != _accents(term):
                continue
            yield Mention(start, end, self._kind_of[term], term, is_sure)

    def _in_address(self, offset: int, address: str, name: str, spelling: str) -> Iterator[Mention]:
        """Where `spelling` stands in an address, perhaps run together with other letters."""
        letters = _letters(spelling)
        is_telling = len(letters) >= _TELLING_LETTERS and letters not in _WORD_NAMES
        for match in _as_address(spelling).finditer(address):
            start, end = match.span()
            open_ends = address[:start][-1:].isalpha() + address[end : end + 1].isalpha()
            if len(letters) >= _FEWEST_LETTERS[open_ends]:
                is_sure = is_telling or not open_ends
                yield Mention(offset + start, offset + end, self._kind_of[name], name, is_sure, True)

    def _parts(
        self, text: str, plain: str, addresses: Sequence[tuple[int, str]], name: str
    ) -> Iterator[Mention]:
        """Where a text that has a full name has its first or last word alone."""
        words = name.split()
        for word in (0, -1) if len(words) > 1 else ():
            alone = [own for at in addresses for own in self._in_address(*at, name, words[word])]
            alone += self._as_words(text, plain, name, words[word])
            yield from (replace(own, word=word) for own in alone)


def spelled_like(typed: str, mention: Mention, term: str) -> str:
    """`term`, as it would have been typed in place of this mention."""
    if mention.word is not None:
        term = term.split()[mention.word]
    if mention.in_address or (typed.isascii() and _accents(mention.term) and mention.word is None):
        term = "".join(map(_without_accent, term))
    if mention.in_address:
        separator = next(iter(re.findall("[._-]", typed)), "")
        term = separator.join(term.replace("'", "").split())
    if typed.isupper():
        return term.upper()
    if typed.islower():
        return term.lower()
    # A term with capitals of its own, such as DeShawn, keeps them.
    return term.title() if typed[0].isupper() and term.islower() else term


def _apart(mentions: Sequence[Mention]) -> list[Mention]:
    """The mentions in order, without those that overlap a longer one, or an earlier one that is as long."""
    taken: set[int] = set()
    kept = []
    for mention in sorted(mentions, key=lambda own: own.start - own.end):
        if taken.isdisjoint(range(mention.start, mention.end)):
            taken.update(range(mention.start, mention.end))
            kept.append(mention)
    return sorted(kept, key=lambda own: own.start)


def _addresses(plain: str) -> Iterator[tuple[int, str]]:
    """Where each address of a text starts, and the part of it that may have a name."""
    if _SIGN_OF_ADDRESS.search(plain):
        for match in _ADDRESS.finditer(plain):
            yield match.start(match.lastindex or 0), match[match.lastindex or 0]


def _precedes_word(text: str, end: int) -> bool:
    return text[end : end + 1] == " " and text[end + 1 : end + 2].islower()


def _is_name(term: str) -> bool:
    return term != term.lower() and not term.startswith("{")


@cache
def _as_phrase(term: str) -> re.Pattern[str]:
    return re.compile(r"(?<!\w)" + r"\s+".join(map(re.escape, _plain(term).split())) + r"(?!\w)")


@cache
def _as_address(name: str) -> re.Pattern[str]:
    return re.compile("[._'-]?".join(_WORD.findall(_plain(name))))


@cache
def _without_accent(character: str) -> str:
    """A Latin letter's base, or the plain apostrophe. Any other character stays."""
    base = unicodedata.normalize("NFD", character)[0]
    return base if base.isascii() else character.replace("\u2019", "'")


@cache
def _plain_character(character: str) -> str:
    return _without_accent(character).casefold()[0]


def _plain(text: str) -> str:
    """A text in lower case and without accents, with each character in its place."""
    return text.lower() if text.isascii() else "".join(map(_plain_character, text))


def _accents(text: str) -> list[str]:
    return [own for own in unicodedata.normalize("NFD", text) if unicodedata.combining(own)]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, _plain(text)))
