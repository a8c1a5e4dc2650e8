"""The product with one of its fixes taken out, to show that the model finds the fault."""

from unittest import mock

from contractforge.ingestion import mode_change, waiting_rows
from contractforge.ingestion.journal import Journal


def _trusts_the_tables_own_number():
    """A table that was put back is loaded as if nothing had happened."""
    return mock.patch.object(Journal, "_recorded_sequence", lambda self, table: self._log.mark(table).sequence)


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
