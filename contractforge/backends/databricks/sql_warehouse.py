"""Running SQL through the Statement Execution API."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from databricks.sdk.service.sql import StatementResponse, StatementState

from contractforge.backends.databricks.api import Api
from contractforge.backends.databricks.types import type_from_text, value_of
from contractforge.errors import (
    ConflictError,
    ContractForgeError,
    DataError,
    JobError,
    LimitError,
    PrivilegeError,
    SqlError,
    StorageError,
    UsageError,
)
from contractforge.redaction import without_partition_values
from contractforge.sql.privileges import lacking, missing_privilege
from contractforge.sql.types import Column, Schema

_WAITING = (StatementState.PENDING, StatementState.RUNNING)
_TIMEOUT_SECONDS = 3600
_MOST_STATEMENT_BYTES = 16 * 1024**2
_TOO_LARGE = "the result is over the 25 MiB that a SQL warehouse returns at once; ask for fewer rows or columns"
# The service's own failures, which come without a SQLSTATE.
_TRANSIENT_CODES = re.compile("UNAVAILABLE|MAINTENANCE|EXHAUSTED|DEADLINE|ABORTED|INTERNAL|IO_ERROR")

Need = tuple[str, str]
"""A privilege, and the securable that a statement needs it on."""


@dataclass(frozen=True)
class Answer:
    schema: Schema
    rows: list[dict[str, Any]]


class SqlWarehouse:
    def __init__(self, api: Api, warehouse_id: str | None) -> None:
        self.api = api
        self._warehouse_id = warehouse_id

    def run(self, sql: str, need: Need | None = None) -> Answer:
        """`need` is the GRANT to suggest when a refusal doesn't name the missing privilege."""
        if len(sql.encode()) > _MOST_STATEMENT_BYTES:
            raise LimitError("a statement is over the 16 MiB that a SQL warehouse accepts")
        with self.api.errors():
            if not (warehouse_id := self._warehouse_id or self.api.client.config.warehouse_id):
                raise UsageError("name a SQL warehouse: databricks_warehouse_id, or DATABRICKS_WAREHOUSE_ID")
            # `${...}` is a variable to the parser, even inside a string literal.
            first = self.api.client.statement_execution.execute_statement(
                sql.replace("${", "$\\u007b"), warehouse_id, wait_timeout="30s"
            )
            response = self._finished(first)
            if not response.status or response.status.state is not StatementState.SUCCEEDED:
                raise self._failure(response, need)
            return self._answer(response)

    def _finished(self, response: StatementResponse) -> StatementResponse:
        statements, statement_id = self.api.client.statement_execution, response.statement_id or ""
        deadline, pause = time.monotonic() + _TIMEOUT_SECONDS, 0.0
        try:
            while response.status and response.status.state in _WAITING:
                if time.monotonic() > deadline:
                    raise JobError(f"a statement had not finished after {_TIMEOUT_SECONDS // 60} minutes")
                time.sleep(pause)
                response, pause = statements.get_statement(statement_id), min(2 * pause or 0.05, 5)
        except BaseException:
            with suppress(OSError):
                statements.cancel_execution(statement_id)
            raise
        return response

    def _answer(self, response: StatementResponse) -> Answer:
        manifest, chunk = response.manifest, response.result
        if manifest and manifest.truncated:
            raise LimitError(_TOO_LARGE)
        listed = (manifest and manifest.schema and manifest.schema.columns) or []
        schema = Schema.of(Column(each.name or "", type_from_text(each.type_text)) for each in listed)
        rows = []
        while chunk:
            for texts in chunk.data_array or ():
                rows.append({each.name: value_of(text, each.type) for each, text in zip(schema, texts, strict=True)})
            if chunk.next_chunk_index is None:
                break
            chunk = self.api.client.statement_execution.get_statement_result_chunk_n(
                response.statement_id or "", chunk.next_chunk_index
            )
        return Answer(schema, rows)

    def _failure(self, response: StatementResponse, need: Need | None) -> ContractForgeError:
        """The error of a failed statement. The API answers HTTP 200 for one, so the SDK raises nothing."""
        status = response.status
        if not (status and status.error):
            return JobError(f"a statement ended as {status.state.value if status and status.state else 'unknown'}")
        message, state = status.error.message or "", status.sql_state or ""
        if "inline byte limit exceeded" in message.lower():
            return LimitError(_TOO_LARGE)
        # What follows the SQLSTATE quotes the statement.
        reason = re.sub(r" ?SQLSTATE: .*", "", without_partition_values(message))
        if state == "42501" or re.search("PERMISSION_DENIED|INSUFFICIENT_PERMISSIONS", message):
            fallback = lacking(*need, self.api.principal) if need else PrivilegeError(f"Databricks refused: {reason}")
            return missing_privilege(message, self.api.principal) or fallback
        if re.search(r"DELTA_(CONCURRENT|METADATA_CHANGED|PROTOCOL_CHANGED)", message):
            return ConflictError("another writer changed the table first")
        if state.startswith(("22", "23")):  # the message quotes the value
            return DataError(f"Databricks refused a value ({next(iter(re.findall(r'[A-Z_]{6,}', reason)), state)})")
        code = status.error.error_code.value if status.error.error_code else ""
        if state.startswith(("XX", "08", "5")) or (not state and _TRANSIENT_CODES.search(code)):
            return StorageError(f"Databricks failed: {reason}")
        return SqlError(reason)
