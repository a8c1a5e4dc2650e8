"""From identifiers to keyed hashes. Later stages get only the hashes."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from contractforge.subjects.keys import Form, Key, keyed_hash

NOT_SIGNIFICANT = "^[0 \t\u00a0-]+|[ \t\u00a0-]"
"""What `Form.SIMILAR` leaves out."""
_NUMBER = re.compile(r"\s*([+-]?)0*([0-9]+)(?:\.([0-9]*?)0*)?\s*")
_BYTES = re.compile(r"(?:0X|\\X)?((?:[0-9A-F]{2})+)")


@dataclass(frozen=True)
class Identifier:
    kind: str
    value: str = field(repr=False)


@dataclass(frozen=True)
class Person:
    """A kind of person, and the hash of each `Form` that the identifier has."""

    subject: str
    text_hash: str
    number_hash: str | None
    similar_hash: str | None
    text_key_hash: str | None
    number_key_hash: str | None
    binary_hash: str | None


def spelled(value: str, form: Form) -> str | None:
    """The identifier in this form, as `matching` spells a column's value in SQL. None if it has no such form."""
    if form is Form.TEXT:
        return value
    if form is Form.SIMILAR:
        return re.sub(NOT_SIGNIFICANT, "", value.lower()) or None
    if form is Form.BINARY:
        found = _BYTES.fullmatch(value.strip().upper().replace("-", ""))
        return found[1] if found else None
    if form is Form.NUMBER:
        if not (number := _NUMBER.fullmatch(value)):
            return None
        digits = number[2] + (f".{number[3]}" if number[3] else "")
        return f"-{digits}" if number[1] == "-" and digits != "0" else digits
    text = spelled(value, Form.TEXT if form is Form.TEXT_KEY else Form.NUMBER)
    return text and hashlib.sha256(f"\x1f{text}".encode(errors="surrogatepass")).hexdigest()


def people_of(identifiers: Iterable[Identifier], key: Key) -> tuple[Person, ...]:
    """The distinct people, in an order that doesn't depend on the order of `identifiers`."""
    salt, people = cache(key.salt), []
    for each in set(identifiers):
        text, *others = (
            (spelling := spelled(each.value, form)) and keyed_hash(salt(each.kind, form), spelling) for form in Form
        )
        people.append(Person(each.kind, str(text), *others))
    return tuple(sorted(people, key=lambda person: person.text_hash))


def without_identifiers(text: str, identifiers: Iterable[Identifier]) -> str:
    """Redact the identifiers from free text, such as the reason that the evidence keeps."""
    folded = text.lower()
    for value in sorted({each.value for each in identifiers if each.value.lower() in folded}, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", "<identifier>", text, flags=re.I)
    return text
