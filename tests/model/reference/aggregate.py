"""The following aggregate, computed from all of the table's rows."""


def recomputed(rows, left_out, day_text):
    """For each day: its text, the number of rows, the sum of their keys, and their greatest value."""
    days = {}
    for row in rows:
        if row["v"] != left_out:
            days.setdefault(day_text(row["day"]), []).append(row)
    return [(day, len(own), sum(r["id"] for r in own), max(r["v"] for r in own)) for day, own in days.items()]
