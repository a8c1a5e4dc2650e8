"""The product with one of its fixes taken out, to show that the model finds the fault."""

from unittest import mock

from contractforge.contracts.names import TableName
from contractforge.ingestion import mode_change
from contractforge.ingestion.replay import waiting_rows
from contractforge.ledger.history import History


def _trusts_the_tables_own_number():
    """A table that was put back is loaded as if nothing had happened."""

    def from_the_table(history):
        return history.tables.store.open(TableName.parse(history.target)).marker().sequence

    return mock.patch.object(History, "last_sequence", from_the_table)


def _keeps_every_try_of_a_run_key():
    """The rows that an earlier try rejected stay due after a later one."""
    rejections = waiting_rows.WaitingRows._rejections

    def with_earlier_tries(self):
        due = rejections(self)
        by_key = {run.run_key: due[run.run_id] for run in self._rejecting if run.run_id in due}
        return {run.run_id: by_key[run.run_key] for run in self._rejecting if run.run_key in by_key} | due

    return mock.patch.object(waiting_rows.WaitingRows, "_rejections", with_earlier_tries)


def _lets_any_mode_write_a_history():
    return mock.patch.object(mode_change, "refusals", return_value=[])


WITHOUT_FIX = {2: _trusts_the_tables_own_number, 3: _keeps_every_try_of_a_run_key, 7: _lets_any_mode_write_a_history}
"""By the number of its `fault` marker, a function that gives the patch."""
