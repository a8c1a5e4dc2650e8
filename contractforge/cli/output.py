"""How commands print."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import zip_longest
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli.progress import working as working
from contractforge.errors import ContractError, ContractForgeError, SqlError, UsageError
from contractforge.json_values import to_json as to_json

if TYPE_CHECKING:
    from rich.console import Console

    from contractforge.results import StepResult

_COLOURS = {"SUCCESS": "green", "FAILED": "red"}
_COLUMN_GAP = 3
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def problems_of(error: ContractForgeError) -> list[dict[str, object]]:
    return [vars(problem) for problem in error.problems] if isinstance(error, ContractError) else []


def exit_status(error: ContractForgeError | None) -> int:
    if error is None:
        return 0
    return 2 if isinstance(error, ContractError | UsageError | SqlError) else 1


def print_json(value: Any) -> None:
    click.echo(to_json(value))


def warn(warnings: Iterable[object], prefix: str = "") -> None:
    for warning in warnings:
        click.echo(f"{prefix}{click.style('warning:', fg='yellow')} {warning}", err=True)


def fail(message: object, prefix: str = "") -> None:
    click.secho(indent(str(message), prefix), fg="red", err=True)


def status_word(status: str) -> str:
    return click.style(f"{status:<8}", fg=_COLOURS.get(status, "yellow"))


def print_step(result: StepResult, *, quiet: bool = False) -> None:
    print_outcome(result, "" if result.error_message else result.summary(), quiet=quiet)


def print_outcome(result: Mapping[str, Any], summary: str, *, quiet: bool) -> None:
    """Warnings and errors go to standard error, and so are printed even when standard output is kept for JSON."""
    if not quiet:
        click.echo(f"  {result['step']:<16} {status_word(result['status'])} {summary}".rstrip())
        for unchecked in result.get("unchecked", ()):
            click.echo(f"    unchecked: {unchecked}")
    warn(result["warnings"], "    ")
    if result["error_message"]:
        fail(result["error_message"], "    ")


def print_table(columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    from rich.console import Console

    console = Console()
    text = _for_a_terminal(console, columns, rows) if console.is_terminal else _aligned(columns, rows, console.encoding)
    # Under an ASCII locale or a Windows code page, the output can't hold every character.
    console.file.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _aligned(columns: Sequence[str], rows: Iterable[Iterable[Any]], encoding: str) -> str:
    """A pipe may get many rows and needs no wrapping, which is what makes rich's tables slow."""
    from rich.cells import cell_len

    cells = (["NULL" if value is None else _cell(value).expandtabs() for value in row] for row in (columns, *rows))
    lines = [line for row in cells for line in zip_longest(*(cell.split("\n") for cell in row), fillvalue="")]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    padded = (
        [cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)] for line in lines
    )
    heading, *body = ((" " * _COLUMN_GAP).join(line) for line in padded)
    rule = ("─" if encoding.startswith("utf") else "-") * cell_len(heading)
    return "".join(f"{line.rstrip()}\n" for line in (heading, rule, *body))


def _for_a_terminal(console: Console, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """A terminal that is too narrow for the table gets a block for each row, with a line for each column."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table, headings = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False), list(map(Text, columns))
    lines = [[Text("NULL", style="dim") if value is None else Text(_cell(value)) for value in row] for row in rows]
    if lines and _least_width([headings, *lines]) > console.width:
        lines = [line for row in lines for line in [*map(list, zip(headings, row, strict=True)), []]][:-1]
        table, headings = Table(box=None, pad_edge=False, show_header=False), [Text(), Text()]
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for line in lines:
        table.add_row(*line)
    with console.capture() as captured:
        console.print(table)
    return captured.get()


def _least_width(lines: Sequence[Sequence[object]]) -> int:
    """The width of a table in which no word is broken."""
    words = (" ".join(map(str, column)).split() for column in zip(*lines, strict=True))
    return sum(max(map(len, each), default=1) + _COLUMN_GAP for each in words) - _COLUMN_GAP


def _cell(value: Any) -> str:
    """A control character in the data must not reach the terminal as a command."""
    value = value.hex() if isinstance(value, bytes) else value
    text = to_json(value) if isinstance(value, bool | list | dict | Decimal) else str(value)
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
