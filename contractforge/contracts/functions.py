"""The project's `functions/*.sql`: the SQL functions that row filters and masks name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.project_file import Environment
from contractforge.errors import ContractError, Problem, SqlError
from contractforge.sql.dialect import VerbatimSpark, parse_query
from contractforge.sql.types import Schema, parse_schema

_FORM = "expected CREATE FUNCTION name(parameter type, ...) RETURN expression"


@dataclass(frozen=True)
class Function:
    name: tuple[str, ...]
    parameters: Schema
    body: exp.Expr
    file: str
    line: int


class Functions:
    def __init__(self, defined: Sequence[Function], environment: Environment) -> None:
        self._defined = defined
        self.environment = environment

    def real_name(self, parts: Sequence[str], table: TableName) -> TableName:
        """Resolve a name written in a function's file, relative to the `table` that the function protects."""
        return (
            TableName(self.environment.real_catalog(parts[0]), *parts[1:]) if len(parts) == 3 else table.sibling(parts)
        )

    def find(self, name: TableName, table: TableName) -> Function | None:
        return next((each for each in self._defined if self.real_name(each.name, table) == name), None)


def load_functions(root: Path, environment: Environment) -> Functions:
    defined: dict[tuple[str, ...], Function] = {}
    problems = []
    for path in sorted((root / "functions").glob("*.sql")):
        file, line = f"functions/{path.name}", None
        try:
            text = path.read_text(encoding="utf-8-sig")
            for tokens in _statements(text):
                line = tokens[0].line
                function = _function(text, tokens, file)
                if (first := defined.setdefault(function.name, function)) is not function:
                    raise SqlError(f"{'.'.join(function.name)} is already defined at {first.file}:{first.line}")
        except UnicodeError:
            problems.append(Problem("not UTF-8 text; save the file as UTF-8", file))
        except SqlglotError:
            problems.append(Problem("not valid SQL; check its quotes", file))
        except (SqlError, ValueError, OSError) as error:
            problems.append(Problem(str(error), file, line))
    if problems:
        raise ContractError(problems)
    return Functions(list(defined.values()), environment)


def _statements(text: str) -> Iterator[list[Token]]:
    grouped = groupby(VerbatimSpark().tokenize(text), lambda token: token.token_type is TokenType.SEMICOLON)
    return (list(tokens) for is_separator, tokens in grouped if not is_separator)


def _function(text: str, tokens: list[Token], file: str) -> Function:
    words = [text[token.start : token.end + 1].upper() for token in tokens]
    if words[0] != "CREATE" or not {"FUNCTION", "(", "RETURN"} <= set(words[:-1]):
        raise SqlError(_FORM)
    opening, returning = words.index("("), words.index("RETURN")
    balanced = (at for at in range(opening, returning) if words[: at + 1].count("(") == words[: at + 1].count(")"))
    if (closing := next(balanced, None)) is None:
        raise SqlError(_FORM)
    named = [token.text for token in tokens[words.index("FUNCTION") + 1 : opening]]
    name = split_name("".join(named[3:] if [word.upper() for word in named[:3]] == ["IF", "NOT", "EXISTS"] else named))
    listed = text[tokens[opening].end + 1 : tokens[closing].start] if closing > opening + 1 else ""
    query = parse_query(f"SELECT {text[tokens[returning].end + 1 : tokens[-1].end + 1]}")
    if len(query.selects) != 1 or query.args.get("from_") or isinstance(query.selects[0], exp.Alias):
        raise SqlError("RETURN takes one expression; put a subquery in brackets")
    return Function(name, parse_schema(listed) if listed else Schema(()), query.selects[0], file, tokens[0].line)
