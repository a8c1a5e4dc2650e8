"""Java's regular expressions as RE2's, for the part of the syntax where the two can be made to agree."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from contractforge.errors import SqlError

from .refusal import refuse

PATTERN_FUNCTIONS = frozenset(
    {"rlike", "regexp", "regexp_like", "regexp_replace", "regexp_extract", "regexp_extract_all"}
    | {"regexp_count", "regexp_substr", "split"}
)
_LINE_ENDS = r"\n\r\x{85}\x{2028}\x{2029}"
LINE_END = rf"\r\n|[{_LINE_ENDS}]"

_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_CLASSES = {"d": r"\d", "D": r"\D", "w": r"\w", "W": r"\W", "s": "[:space:]", "S": "[:^space:]"}
_POSIX = (
    "Lower",
    "Upper",
    "ASCII",
    "Alpha",
    "Digit",
    "Alnum",
    "Punct",
    "Graph",
    "Print",
    "Blank",
    "Cntrl",
    "XDigit",
    "Space",
)
_CATEGORY = re.compile(r"L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cf]")
_MOST_REPEATS = 1000


@dataclass(frozen=True)
class Pattern:
    """A translated pattern. Java's `$` also matches before a final line break, which RE2 has to consume."""

    branches: tuple[tuple[str, int, bool], ...]
    """Each top-level alternative: its text, its number of groups, and whether a `$` ended it."""
    inner_dollar: bool
    can_be_empty: bool
    anchored: bool

    @property
    def groups(self) -> int:
        return sum(groups for _, groups, _ in self.branches)

    @property
    def has_dollar(self) -> bool:
        return self.inner_dollar or any(dollar for _, _, dollar in self.branches)

    def text(self, dollar: str = "") -> str:
        """The pattern for RE2, with `dollar` before the end of the text wherever `$` ends an alternative."""
        return "|".join(text + (dollar + r"\z" if ends else "") for text, _, ends in self.branches)


def _character(character: str) -> str:
    return character if character.isascii() and character.isalnum() else rf"\x{{{ord(character):x}}}"


class _Reader:
    def __init__(self, source: str) -> None:
        self._source, self._position = source, 0
        flags = self._take(r"\(\?([is]+)\)")
        self._ignore_case = bool(flags and "i" in flags[1])
        self._dot_all = bool(flags and "s" in flags[1])
        self._groups = 0
        self._inner_dollar = False

    def _take(self, pattern: str) -> re.Match[str] | None:
        found = re.compile(pattern, re.DOTALL | re.ASCII).match(self._source, self._position)
        if found:
            self._position = found.end()
        return found

    def _refuse(self, what: str) -> SqlError:
        return refuse(f"a regular expression with {what}")

    def _invalid(self, why: str) -> SqlError:
        return SqlError(f"'{self._source}' is not a valid regular expression: {why}")

    def _range(self, first: str, last: str) -> str:
        """The inside of a class. Java's (?i) folds ASCII letters alone, so it can't be left to RE2."""
        if first > last:
            raise self._invalid("a range runs backwards")
        text = _character(first) + (f"-{_character(last)}" if last != first else "")
        for low, high in ("az", "AZ") if self._ignore_case else ():
            if max(first, low) <= min(last, high):
                text += f"{max(first, low).swapcase()}-{min(last, high).swapcase()}"
        return text

    def _named_class(self) -> str | None:
        if found := self._take(r"\\([dDwWsS])"):
            return _CLASSES[found[1]]
        found = self._take(r"\\([pP])(?:\{(\w+)\}|(\w))")
        if not found:
            return None
        name = found[2] or found[3]
        if not (self._ignore_case and name in ("Lower", "Upper", "Ll", "Lu", "Lt")):
            if name in _POSIX:
                return f"[:{'^' * (found[1] == 'P')}{name.lower()}:]"
            if _CATEGORY.fullmatch(name):
                return rf"\{found[1]}{{{name}}}"
        raise self._refuse(found[0])

    def _literal(self) -> str:
        if found := self._take(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|x\{([0-9a-fA-F]{1,5})\})"):
            code = int(found[1] or found[2] or found[3], 16)
            if 0xD800 <= code <= 0xDFFF:
                raise self._refuse("a surrogate")
            return chr(code)
        if found := self._take(r"\\([tnrfae])"):
            return _CONTROLS[found[1]]
        if found := self._take(r"\\[A-Za-z0-9]"):
            raise self._refuse(found[0])
        if found := self._take(r"\\(.)|([^\\])"):
            return found[1] or found[2]
        raise self._invalid("it ends too early")

    def _class(self) -> str:
        text = "[^" if self._take(r"\^") else "["
        start = self._position
        while self._position == start or not self._take(r"\]"):
            if self._take(r"\[|&&"):
                raise self._refuse("a class inside a class")
            if named := self._named_class():
                text += named
            else:
                first = self._literal()
                text += self._range(first, self._literal() if self._take(r"-(?![\]\[])") else first)
        return text + "]"

    def _group(self) -> tuple[str, bool]:
        opening = "(?:" if self._take(r"\?:") else "("
        if opening == "(":
            if not self._take(r"\?<[A-Za-z][A-Za-z0-9]*>") and self._take(r"\?"):
                raise self._refuse("a lookaround, an atomic group, or flags other than a leading (?i) or (?s)")
            self._groups += 1
        branches = [self._sequence(top=False)]
        while self._take(r"\|"):
            branches.append(self._sequence(top=False))
        if not self._take(r"\)"):
            raise self._invalid("a group is not closed")
        return f"{opening}{'|'.join(text for text, _ in branches)})", any(empty for _, empty in branches)

    def _atom(self) -> tuple[str, bool]:
        """The next atom, and whether it can match no characters."""
        if self._take(r"\("):
            return self._group()
        if self._take(r"\["):
            return self._class(), False
        if self._take(r"\."):
            return "(?s:.)" if self._dot_all else f"[^{_LINE_ENDS}]", False
        if self._take(r"\^|\\A"):
            return r"\A", True
        if found := self._take(r"\$|\\[zZ]"):
            self._inner_dollar |= found[0] != r"\z"
            return r"\z", True
        if self._take(r"[*+?{]"):
            raise self._invalid("there is nothing to repeat")
        if named := self._named_class():
            return f"[{named}]", False
        character = self._literal()
        return f"[{self._range(character, character)}]", False

    def _sequence(self, *, top: bool) -> tuple[str, bool]:
        text, all_empty = "", True
        while not self._take(r"(?=[|)]|\Z)") and not (top and self._take(r"(?=\$(?:\||\Z))")):
            atom, empty = self._atom()
            if repeat := self._take(r"(?:[*+?]|\{(\d+)(?:,(\d*))?\})([?+]?)"):
                if repeat[3] == "+":
                    raise self._refuse("a possessive quantifier")
                if empty and repeat[0][0] != "?":
                    raise self._refuse("a repeated group that can match nothing")
                if max(int(repeat[1] or 0), int(repeat[2] or 0)) > _MOST_REPEATS:
                    raise self._refuse(f"more than {_MOST_REPEATS} repeats")
                if repeat[2] and int(repeat[2]) < int(repeat[1]):
                    raise self._invalid("a count of repeats runs backwards")
                atom += re.sub(r"\d+", lambda digits: str(int(digits[0])), repeat[0])
                empty |= repeat[0][0] in "*?" or int(repeat[1] or 1) == 0
            text, all_empty = text + atom, all_empty and empty
        return text, all_empty

    def pattern(self) -> Pattern:
        branches: list[tuple[str, int, bool]] = []
        can_be_empty = False
        while not branches or self._take(r"\|"):
            groups_before = self._groups
            text, empty = self._sequence(top=True)
            branches.append((text, self._groups - groups_before, bool(self._take(r"\$"))))
            can_be_empty |= empty
        if self._position < len(self._source):
            raise self._invalid("a group is closed but not opened")
        anchored = all(re.match(r"\\A(?!\?)", text) for text, _, _ in branches)
        return Pattern(tuple(branches), self._inner_dollar, can_be_empty, anchored)


@lru_cache(maxsize=512)
def translate_pattern(source: str) -> Pattern:
    return _Reader(source).pattern()
