"""Columns that may hold personal data, for a person to confirm."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import repeat

from contractforge.engines.base import Engine, Relation
from contractforge.sql import build
from contractforge.sql.types import STRING, SqlType

_BY_NAME = {
    "email": "e ?mail",
    "ip_address": "ip",
    "phone": "(tele)?phone|mobile|tel|telefone?|fax",
    "birth_date": "birth(day|date)?|dob|born|nascimento",
    "ssn": "ssn|social security",
    "tax_id": "tax (id|number)|cpf|nif|tin",
    "national_id": "national id",
    "document": "passport|licen[cs]e number",
    "credit_card": "(credit|debit) card|card (number|no)",
    "bank_account": "iban|bank account|account number",
    "financial": "salary|income",
    "health": "diagnosis",
    "device_id": "device id|imei|mac address",
    "address": "address|street|post(al)? ?code|zip( ?code)?|endereco",
    "name": "^name$|^nome$|(first|last|full|given|family|middle|customer|contact|employee|user|sur) ?name",
}
_EMAIL = r"^\s*[^@\s]+@[^@\s]+\.\w+\s*$"
_LONGEST_EMAIL = 320


def _names(name: str, sql_type: SqlType) -> Iterator[str]:
    """The column's name and the names of its nested fields, each split into lower-case words."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    yield " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", plain)).lower()
    for inner, item in zip(sql_type.names or repeat(""), sql_type.items, strict=False):
        yield from _names(inner, item)


def suggested_by_name(name: str, sql_type: SqlType = STRING) -> str | None:
    names = list(_names(name, sql_type))
    return next((kind for kind, words in _BY_NAME.items() if any(re.search(rf"\b({words})\b", n) for n in names)), None)


def is_email(text: str) -> bool:
    return len(text) <= _LONGEST_EMAIL and bool(re.match(_EMAIL, text))


def likely_pii(engine: Engine, rows: Relation) -> dict[str, str]:
    """Column name to the type of PII that the name suggests, or to `email` if a value is an e-mail address."""
    counts = {
        column.name: build.count_where(build.matches(build.column(column.name), _EMAIL))
        for column in rows.schema
        if column.type == STRING
    }
    [addresses] = engine.fetch(build.select(counts, rows.name)) if counts else [{}]
    found = {}
    for column in rows.schema:
        if kind := "email" if addresses.get(column.name) else suggested_by_name(column.name, column.type):
            found[column.name] = kind
    return found
