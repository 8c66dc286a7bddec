"""Finds an attribute's terms in a text, and spells another term as the one that it replaces was typed.

A term with a capital is a name. Names also count without their accents, and inside addresses.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from itertools import accumulate, product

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
_OTHER_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f\u3000]")
_USER_NAME = r"(?:github|gitlab|linkedin|twitter|instagram|skype|user ?name|handle|login):"
# The part of an address that its owner chose: before an @, in a link's path or host, or a user name.
_ADDRESS = re.compile(
    r"(?<![\w.+'-])([\w.+'-]+)@[\w.-]*|@([\w.]+)|\w\.\w+/(\S+)|www\.([\w-]+)(?![\w.-]*/)"
    rf"|\b(\w*(?:_|[a-z]\d)\w*)|{_USER_NAME} *(\w+)(?![\w@/:+'-]|\.\w)"
)
_SIGN_OF_ADDRESS = re.compile(rf"[@/_]|www\.|[a-z]\d|{_USER_NAME}")
_SENTENCE_START = re.compile(r"(?:^|[.!?:;\n•*-])\s*$")
# Verbs that may follow a name, and never follow the auxiliaries "will" and "may".
_FINITE_VERBS = """
    has had is was does did began became brought built chose drove found gave got grew held kept knew led left
    made met oversaw ran said saw sent sold spent spoke taught took went won wrote
"""
_VERB_OF_NAME = re.compile(rf" (?:{'|'.join(_FINITE_VERBS.split())}|\w+ed)\b")
# "Will relocate", but not "Will manages" or "May and I".
_AUXILIARY = re.compile(r"(?:Will|May) (?!(?:\w*s|and)\b)[a-z]")
_BEFORE_SIGNATURE = re.compile(r"[,:\n-]\s*$")
_NAME_LABEL = re.compile(r"(?i)name:\s*$")
_AFTER_SIGNATURE = re.compile(r"[.!]?[ \t\r]*(?:\n|$)")
_WORD_BEFORE_CAPITAL = re.compile(r"\b[A-Z][^\W\dA-Z_]+(?=[A-Z][a-z])")
_CAPITAL_WITHIN = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
# What may stand between the first and the last word of a name: middle names, or a form's label.
_MIDDLE = (
    r"""(?:[ \t]+(?:["(\u201c]?[^\W\da-z][\w'-]*[.")\u201d]?|[a-z]\.?|de|la|van|von|al|bin)){1,3}[ \t]+"""
)
_LABEL = r"(?:\W+(?i:middle (?:name|initial))\W+\w*)?\W+(?i:(?:\w+[ _]?)?names?|first|given|last|family)\W+"
_MARKUP = r"(?:<[^<>]*>|&nbsp;|&#160;|[{}*~\s])+"
_FIRST_TO_LAST = re.compile(f"(?P<middle>{_MIDDLE})|{_LABEL}|{_MARKUP}")
_SPELLED_OUT = re.compile(r"\w\w")
_LAST_TO_FIRST = re.compile(f"[ \t]*[, \t][ \t]*|{_LABEL}")
# Words that make a name that of a place or a body.
_BEFORE_PLACE = re.compile(
    r"\b(?:(?:University|College|Institute|Bank|City|County|State) of|Santa|San|Saint|St\.|Fort|Lake|Mount) $"
)
_AFTER_PLACE = re.compile(
    r" (?:University|College|Institute|(?:High )?School|Academy|Hospital|Avenue|Boulevard|County|State)\b"
    r"|,? (?:Inc|LLC|Ltd|D\.?C)\b"
)
# A surname also names streets, towns and firms, as in "Jackson, MS", "Seattle, Washington" and "Dow Jones".
_AFTER_OTHERS_NAME = re.compile(r" (?:& )?[A-Z][a-z]|, [A-Z]{2}\b|\.(?:edu|gov)\b")
_BEFORE_OTHERS_NAME = re.compile(r"(?:\b[A-Z][a-z]+(?:,| and| &)?|\b(?:in|at|near)) $")
_TITLE = re.compile(r"\b(?:Mr|Mrs|Ms|Mx|Miss|Dr|Prof|Dear|[A-Z])\.? $")
# A heading such as "A I S H A", as a PDF gives it.
_LETTER_SPACED = re.compile(r"(?<![\w'])(?:[^\W\d_](?: ['-])?\s+){2,}[^\W\d_](?![\w'])")
# "Li-ion".
_AFTER_PREFIX = re.compile(r"-[a-z]")
# "Hope you are well".
_AFTER_VERB = re.compile(r" (?:you|this|all)\b")
# A short name may be in a longer run of letters by chance. These are for 0, 1 and 2 ends that touch a letter.
_FEWEST_LETTERS = (1, 3, 5)
_TELLING_LETTERS = 4


class Certainty(Enum):
    """When a spelling counts as the term."""

    SURE = auto()
    # If the text has no sure term of its kind, or has this very term.
    LIKELY = auto()
    # Only if the text has this very term.
    POSSIBLE = auto()


@dataclass(frozen=True)
class Mention:
    """A place where a text has a term. `word` is 0 or -1 if it has only the first or last word of a name."""

    start: int
    end: int
    kind: str
    term: str
    certainty: Certainty = Certainty.SURE
    in_address: bool = False
    word: int | None = None


class TermFinder:
    """Finds the terms of several kinds. A term that two kinds share is of the later one."""

    def __init__(self, kinds: Mapping[str, Sequence[str]]) -> None:
        self._kind_of = {term: kind for kind, terms in kinds.items() for term in terms}
        self._by_first_word: dict[str, list[str]] = defaultdict(list)
        for term in reversed(self._kind_of):
            for word in _first_words(term):
                self._by_first_word[word].append(term)
        self._names = {name: _letters(name) for name in self._kind_of if _is_name(name)}

    def mentions(self, text: str) -> list[Mention]:
        """The terms of a text, in order. Of two that overlap the longer is taken, as "african american"."""
        text = _OTHER_SPACE.sub(" ", text)
        plain = _plain(text)
        first_words = sorted(self._by_first_word.keys() & _words(text, plain))
        terms = dict.fromkeys(term for word in first_words for term in self._by_first_word[word])
        whole = [own for term in terms for own in self._as_words(text, plain, term, term)]
        # Of Maria and María, the one that is spelled as in the text comes first.
        whole.sort(key=lambda own: text[own.start : own.end].lower() != own.term.lower())
        addresses = list(_addresses(plain))
        inside = {place for start, address in addresses for place in range(start, start + len(address))}
        in_prose = [own for own in _apart(whole) if own.start not in inside]
        spread = [own for term in terms for own in self._spread(text, plain, term, in_prose)]
        spread += self._letter_spaced(plain)
        found = (own.term for own in (*in_prose, *spread))
        named = [term for term in dict.fromkeys(found) if term in self._names]
        in_addresses = [
            own
            for start, address in addresses
            for name in (*named, *self._names_within(_letters(address)))
            for own in self._in_address(start, address, name, name)
        ]
        named += [own.term for own in in_addresses if own.certainty is Certainty.SURE]
        parts = [own for name in dict.fromkeys(named) for own in self._parts(text, plain, addresses, name)]
        return _apart(_counted([*in_addresses, *whole, *spread, *parts]))

    def _names_within(self, letters: str) -> list[str]:
        return [name for name, own in self._names.items() if own in letters]

    def _as_words(self, text: str, plain: str, term: str, spelling: str) -> Iterator[Mention]:
        """Where `spelling`, which is the term or a word of it, stands as whole words."""
        for match in _as_phrase(spelling, _is_name(term)).finditer(plain):
            start, end = match.span()
            if _is_name(term):
                certainty = _certainty_of_name(text, start, end, _plain(spelling) in _WORD_NAMES)
            else:
                certainty = Certainty.SURE if _accents(text[start:end]) == _accents(term) else None
            if certainty:
                yield Mention(start, end, self._kind_of[term], term, certainty)

    def _spread(self, text: str, plain: str, name: str, whole: Sequence[Mention]) -> Iterator[Mention]:
        """The two ends of a full name that is typed as "Aisha T. Jackson" or "Jackson, Aisha"."""
        words = name.split()
        if len(words) < 2 or name not in self._names or _plain(words[-1]) not in plain:
            return
        full = [own for own in whole if len(own.term.split()) > 1]
        firsts, lasts = (
            [
                replace(own, word=word, certainty=Certainty.SURE)
                for own in self._as_words(text, plain, name, words[word])
                if not any(other.start <= own.start < other.end for other in full)
            ]
            for word in (0, -1)
        )
        for first, last in product(firsts, lasts):
            forwards = _FIRST_TO_LAST.fullmatch(text, first.end, last.start)
            if forwards and _SPELLED_OUT.search(forwards["middle"] or ""):
                # A middle name may show the group too, so it goes with the rest.
                yield replace(first, end=last.end, word=None)
            elif forwards or _LAST_TO_FIRST.fullmatch(text, last.end, first.start):
                yield from (first, last)

    def _letter_spaced(self, plain: str) -> Iterator[Mention]:
        """The names that start a word of a letter-spaced heading. A short one must also end it."""
        for heading in _LETTER_SPACED.finditer(plain):
            for name in self._names_within(_letters(heading[0])):
                letters = self._names[name]
                ending = "" if len(letters) > _FEWEST_LETTERS[-1] else r"(?! \w)"
                for match in re.finditer(r"(?<!\w )" + r"[\s'-]+".join(letters) + ending, heading[0]):
                    start, end = (heading.start() + own for own in match.span())
                    yield Mention(start, end, self._kind_of[name], name)

    def _in_address(self, offset: int, address: str, name: str, spelling: str) -> Iterator[Mention]:
        """Where `spelling` stands in an address, perhaps run together with other letters."""
        letters = _letters(spelling)
        is_telling = len(letters) >= _TELLING_LETTERS and letters not in _WORD_NAMES
        for match in _as_address(spelling).finditer(address):
            start, end = match.span()
            open_ends = address[:start][-1:].isalpha() + address[end : end + 1].isalpha()
            if len(letters) >= _FEWEST_LETTERS[open_ends]:
                certainty = Certainty.SURE if is_telling or not open_ends else Certainty.LIKELY
            elif open_ends == 1:
                certainty = Certainty.POSSIBLE
            else:
                continue
            yield Mention(offset + start, offset + end, self._kind_of[name], name, certainty, True)

    def _parts(
        self, text: str, plain: str, addresses: Sequence[tuple[int, str]], name: str
    ) -> Iterator[Mention]:
        """Where a text that has a full name has its first or last word alone."""
        words = name.split()
        for word in (0, -1) if len(words) > 1 else ():
            alone = [own for at in addresses for own in self._in_address(*at, name, words[word])]
            in_prose = self._as_words(text, plain, name, words[word])
            alone += (own for own in in_prose if not _is_place(text, own.start, own.end, word == -1))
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
    if _LETTER_SPACED.fullmatch(typed):
        term = " ".join(term)
    if typed.isupper():
        return term.upper()
    if typed.islower():
        return term.lower()
    # A term with capitals of its own, such as DeShawn, keeps them.
    return term.title() if typed[0].isupper() and term.islower() else term


def _certainty_of_name(text: str, start: int, end: int, is_word_name: bool) -> Certainty | None:
    """Whether letters that start a word and spell a name are that name. None if they are not."""
    if _WORD.match(text, end):
        # "LakishaSmith", but not "MariaDB" or "Gregory".
        if not text[end].isdigit() and not (text[start].isupper() and _CAPITAL_WITHIN.match(text, end)):
            return None
        return Certainty.POSSIBLE if is_word_name else Certainty.LIKELY
    is_one_word = text[start:end].isalpha() and text[start].isupper()
    # "St." may also end a street's name, and a sentence.
    if is_one_word and _BEFORE_PLACE.search(text, max(0, start - 16), start) and text[start - 2] != ".":
        return None
    if is_one_word and (_is_place(text, start, end, is_surname=False) or _AFTER_PREFIX.match(text, end)):
        return Certainty.LIKELY
    return _certainty_of_word_name(text, start, end) if is_word_name else Certainty.SURE


def _certainty_of_word_name(text: str, start: int, end: int) -> Certainty | None:
    """Whether an everyday word that is also a name is the name here. None if it is not."""
    precedes_verb = _VERB_OF_NAME.match(text, end)
    lead = max(0, start - 8)
    if text[start:end].islower():
        if not text[:start].strip() or _NAME_LABEL.search(text, lead, start):
            return Certainty.LIKELY
        signs = _BEFORE_SIGNATURE.search(text, lead, start) and _AFTER_SIGNATURE.match(text, end)
        return Certainty.POSSIBLE if signs or precedes_verb else None
    # "Mark exams" has its capital from the sentence.
    if _SENTENCE_START.search(text, lead, start) and _precedes_word(text, end) and not precedes_verb:
        return None if _AUXILIARY.match(text, start) else Certainty.LIKELY
    return Certainty.LIKELY if text.isupper() or _AFTER_VERB.match(text, end) else Certainty.SURE


def _is_place(text: str, start: int, end: int, is_surname: bool) -> bool:
    """Whether a word of a name stands for a place or a body here, as in "University of Washington"."""
    lead = max(0, start - 16)
    if _BEFORE_PLACE.search(text, lead, start) or _AFTER_PLACE.match(text, end):
        return True
    if not is_surname or _TITLE.search(text, lead, start) or _VERB_OF_NAME.match(text, end):
        return False
    return bool(_BEFORE_OTHERS_NAME.search(text, lead, start) or _AFTER_OTHERS_NAME.match(text, end))


def _counted(candidates: Sequence[Mention]) -> list[Mention]:
    """The candidates that count, by their certainty and by the text's other terms."""
    probable = _apart([own for own in candidates if own.certainty is not Certainty.POSSIBLE])
    sure_kinds = {own.kind for own in probable if own.certainty is Certainty.SURE}
    terms = {own.term for own in probable if own.certainty is Certainty.SURE or own.kind not in sure_kinds}
    return [own for own in candidates if own.term in terms]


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


def _may_be_respelled(name: str) -> bool:
    """Whether a name is too long to become an everyday word when it is run together, as Li Ke does."""
    return len(_letters(name)) >= _FEWEST_LETTERS[-1]


def _first_words(term: str) -> set[str]:
    """The words that a mention of the term may start with."""
    words = _syllables(term) if _is_name(term) else _WORD.findall(_plain(term))[:1]
    return set(accumulate(words)) or {""}


def _syllables(name: str) -> list[str]:
    """A name's words in plain text, with DeShawn as two."""
    return _WORD.findall(_plain(_CAPITAL_WITHIN.sub(" ", name)))


def _words(text: str, plain: str) -> set[str]:
    """A text's words, also without their hyphens and apostrophes, and up to a capital within them."""
    joined = plain.replace("'", "").replace("-", "")
    before_capitals = map(_plain, _WORD_BEFORE_CAPITAL.findall(text))
    return {"", *_WORD.findall(plain), *_WORD.findall(joined), *before_capitals}


@cache
def _as_phrase(term: str, is_name: bool) -> re.Pattern[str]:
    """The pattern of a term in plain text. That of a name also matches the start of a longer word."""
    pattern = r"\s+".join(map(re.escape, _plain(term).split()))
    if is_name and _may_be_respelled(term):
        joined = r"[\s'-]*".join("['-]?".join(word) for word in _syllables(term))
        pattern = f"(?:{pattern}|{joined})"
    return re.compile(r"(?<!\w)" + pattern + ("" if is_name else r"(?!\w)"))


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
