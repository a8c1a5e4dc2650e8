"""Which rows lie past the watermark."""

from tests.model.reference.contract import DELETES
from tests.model.reference.warehouse import NoRightAnswer


def _as_read(row):
    return row["id"], row["day"], row["n"], row["v"], DELETES in row


def past_the_mark(warehouse, contract, rows):
    """Also moves the watermark."""
    table, mark = warehouse.table, warehouse.table.mark
    at_mark = [row for row in rows if row["day"] == mark]
    is_edited = mark is not None and table.w_at_mark not in (None, contract.w)
    can_load_twice = contract.mode != "append" or contract.has_identity
    unseen = [row for row in at_mark if (is_edited and can_load_twice) or _as_read(row) not in table.read_at_mark]
    new = looks_new = unseen + [row for row in rows if mark is None or row["day"] > mark]
    if contract.has_identity:
        is_known = mark is not None or not table.last_write_had_watermark
        is_compared = (lambda row: row["day"] == mark) if table.last_write_had_watermark else (lambda row: True)
        new = [row for row in new if not (is_known and is_compared(row) and table.holds(row))]
    elif contract.mode == "append":
        if unseen and table.read_at_mark - set(map(_as_read, at_mark)) and not is_edited:
            raise NoRightAnswer("a row at the mark may be a loaded one with other values")
        latest = max((row["day"] for row in table.rows), default=0)
        if not table.last_write_had_watermark and any(row["day"] <= latest for row in new):
            raise NoRightAnswer("a load without the watermark may have loaded these rows")
        warehouse.may_refuse = is_edited
        if is_edited and all(map(table.holds, unseen)):  # a load that moved no mark put them there
            new = [row for row in new if row not in unseen]
    if looks_new or (is_edited and at_mark):
        table.mark = max(row["day"] for row in rows)
        if table.mark != mark or is_edited or contract.mode != "append":
            table.read_at_mark, table.w_at_mark = set(), contract.w
        table.read_at_mark |= {_as_read(row) for row in rows if row["day"] == table.mark}
    return new
