"""What `<stem>.tests.yaml` holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, model_validator

from contractforge.contracts.fields import ByColumn, Count, Model, Name, Names, SchemaText, Text, parsed_by
from contractforge.windows.spans import parse_moment

SOURCE = "source"
Row = dict[str, Any]
Moment = Annotated[Name, parsed_by(parse_moment)]


class Rows(Model):
    """Given rows. A bare list is short for `rows`, and a bare string for `file`."""

    rows: tuple[ByColumn[Any], ...] | None = None
    file: Name | None = None
    ddl: SchemaText | None = Field(None, alias="schema")

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.rows is None) == (self.file is None):
            raise ValueError("give either rows or file")
        return self


def _rows_or_file(value: Any) -> Any:
    if isinstance(value, list | str):
        return {"rows" if isinstance(value, list) else "file": value}
    if not (isinstance(value, Mapping) and value.keys() & {"rows", "file"}):
        raise ValueError("expected a list of rows, such as [{id: 1}] or [], or a file's path")
    return value


GivenRows = Annotated[Rows, BeforeValidator(_rows_or_file)]


class Counts(Model):
    """Expected row counts. Each field is compared with the run's `rows_<name>`."""

    read: Count | None = None
    filtered: Count | None = None
    already_loaded: Count | None = None
    deduplicated: Count | None = None
    quarantined: Count | None = None
    late_ignored: Count | None = None
    inserted: Count | None = None
    updated: Count | None = None
    deleted: Count | None = None
    unchanged: Count | None = None
    written: Count | None = None
    expired: Count | None = None
    deactivated: Count | None = None
    overwritten: Count | None = None


class Expect(Counts):
    rows: tuple[ByColumn[Any], ...] | None = None
    fails: Names = ()
    """The rules that must stop the load."""
    error: Name | None = None
    """Text that the load's error must hold."""
    breaks: ByColumn[Count] = {}
    """Rule to the number of rows that break it, whatever its severity."""

    @property
    def counts(self) -> dict[str, int]:
        return {name: count for name in Counts.model_fields if (count := getattr(self, name)) is not None}

    @property
    def is_failure(self) -> bool:
        return bool(self.fails or self.error)

    @model_validator(mode="wrap")
    @classmethod
    def _has_no_blank(cls, written: Any, build: ModelWrapValidatorHandler[Self]) -> Self:
        """A key without a value would check nothing, while it reads as "none"."""
        for key, value in written.items() if isinstance(written, Mapping) else ():
            if value is None and key in ("rows", *Counts.model_fields):
                raise ValueError(f"{key} has no value; write {key}: {'[]' if key == 'rows' else 0} to expect none")
        return build(written)

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        if self.rows is None and not (self.counts or self.is_failure or self.breaks):
            raise ValueError("this expects nothing; give rows, a count such as quarantined, fails, error or breaks")
        return self


class WindowRange(Model):
    start: Moment = Field(alias="from")
    end: Moment = Field(alias="to")


class Setting(Model):
    """Keys that a test may set. At the top of the file, they are defaults for every test."""

    given: ByColumn[GivenRows] = {}
    parameters: dict[Name, Text] = {}
    now: Moment | None = None


class Case(Setting):
    name: Name
    description: Text | None = None
    existing: GivenRows | None = None
    earlier_reads: tuple[Count, ...] = ()
    """The rows that each earlier load read, oldest first, for `max_drop_ratio`."""
    window: WindowRange | None = None
    expect: Expect


class TestsFile(Setting):
    tests: Annotated[tuple[Case, ...], Field(min_length=1)]
