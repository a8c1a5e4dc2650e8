"""Which of a database's tables `--tables` and `--exclude` choose."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from contractforge.authoring.database.catalogs.base import Listing
from contractforge.authoring.database.tables import SourceName, TableKind, printable
from contractforge.errors import UsageError, suggestion

_PART = r'"(?:[^"]|"")+"|[^."]+'
_SHOWN_SCHEMAS = 10


@dataclass(frozen=True)
class Pattern:
    """`table` or `schema.table`. A part in double quotes is exact; any other has * and ?, and ignores letter case."""

    text: str
    parts: tuple[re.Pattern[str], ...]
    is_glob: bool

    @classmethod
    def parse(cls, text: str, option: str) -> Pattern:
        if not re.fullmatch(rf"({_PART})(\.({_PART}))?", text.strip()):
            raise UsageError(
                f"{option} {text}: expected a table or schema.table, such as 'public.*'; "
                "put a name that has a dot in double quotes"
            )
        parts = re.findall(_PART, text.strip())
        is_glob = any(part[0] != '"' and re.search(r"[*?]", part) for part in parts[-1:])
        return cls(text, tuple(map(_expression, parts)), is_glob)

    def matches(self, name: SourceName, listing: Listing) -> bool:
        schema = listing.schema_of(name)
        in_schema = self.parts[0].fullmatch(schema) if len(self.parts) > 1 else schema == listing.default_schema
        return bool(in_schema and self.parts[-1].fullmatch(name.table))


def _expression(part: str) -> re.Pattern[str]:
    if part[0] == '"':
        return re.compile(re.escape(part[1:-1].replace('""', '"')))
    return re.compile(re.escape(part).replace(r"\*", ".*").replace(r"\?", "."), re.I | re.S)


@dataclass(frozen=True)
class Selection:
    included: tuple[Pattern, ...]
    excluded: tuple[Pattern, ...]
    with_views: bool

    @classmethod
    def parse(cls, tables: Iterable[str], excluded: Iterable[str], *, with_views: bool) -> Selection:
        return cls(
            tuple(Pattern.parse(text, "--tables") for text in tables),
            tuple(Pattern.parse(text, "--exclude") for text in excluded),
            with_views,
        )

    def of_schemas(self, schemas: Iterable[str]) -> Selection:
        """A selection of every table in these schemas, with the same exclusions."""
        patterns = (Pattern(f"{each}.*", (re.compile(re.escape(each)), _expression("*")), True) for each in schemas)
        return replace(self, included=tuple(patterns))

    def covers(self, name: SourceName, listing: Listing) -> bool:
        return any(each.matches(name, listing) for each in self.included) and not self.excludes(name, listing)

    def excludes(self, name: SourceName, listing: Listing) -> bool:
        return any(each.matches(name, listing) for each in self.excluded)

    def names_exactly(self, name: SourceName, listing: Listing) -> bool:
        return any(not each.is_glob and each.matches(name, listing) for each in self.included)

    def chosen(self, listing: Listing) -> list[SourceName]:
        """The selected tables. A glob skips partitions, and views without `--views`; an exact name selects either."""
        kinds = {TableKind.TABLE, *([TableKind.VIEW] if self.with_views else [])}
        return [
            name
            for name, kind in sorted(listing.tables.items())
            if self.covers(name, listing) and (kind in kinds or self.names_exactly(name, listing))
        ]

    def skipped_views(self, listing: Listing) -> list[SourceName]:
        views = {name for name, kind in listing.tables.items() if kind is TableKind.VIEW and self.covers(name, listing)}
        return sorted(views.difference(self.chosen(listing)))

    def require_matches(self, listing: Listing, loaded: Sequence[SourceName] = ()) -> None:
        """`loaded` are the tables that have bundles, which the database may have dropped."""
        for pattern in self.included:
            if not any(pattern.matches(name, listing) for name in (*listing.tables, *loaded)):
                raise UsageError(printable(f"--tables {pattern.text}: no table matches.{_hint(pattern, listing)}"))

    def unmatched_exclusions(self, listing: Listing) -> list[str]:
        return [
            f"--exclude {pattern.text}: no table matches.{_hint(pattern, listing)}"
            for pattern in self.excluded
            if not any(pattern.matches(name, listing) for name in listing.tables)
        ]


def _hint(pattern: Pattern, listing: Listing) -> str:
    if not listing.tables:
        return " The login sees no table in this database"
    if not pattern.is_glob:
        names = [f"{listing.schema_of(n)}.{n.table}" if len(pattern.parts) > 1 else n.table for n in listing.tables]
        if hint := suggestion(pattern.text, set(names) - {pattern.text}):
            return hint
    schemas = sorted({listing.schema_of(name) for name in listing.tables})
    return (
        f" The schemas with tables are: {', '.join(schemas[:_SHOWN_SCHEMAS])}{' ...' * (len(schemas) > _SHOWN_SCHEMAS)}"
    )
