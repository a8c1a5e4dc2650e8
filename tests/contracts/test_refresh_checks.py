"""Which contracts with `refresh` are accepted, and how the others are refused."""

import pytest

from contractforge import ContractError
from contractforge.contracts.loading import bundle_from_values, load_bundle
from contractforge.contracts.project import Project
from contractforge.contracts.refresh_checks import slicing_of
from contractforge.sql.dialect import spark_sql

BY_DAY = "SELECT booked_on AS day, sum(amount) AS total FROM bookings GROUP BY 1"


@pytest.fixture
def bundle(tmp_path):
    def made(query=BY_DAY, by="booked_on", **keys):
        contract = {
            "source": {"type": "sql", "query": query},
            "target": {"schema": "s", "table": "t"},
            "mode": "replace",
            "replace_by": "day",
            "refresh": {"changed_in": "bookings", "by": {"day": by}},
        }
        return bundle_from_values("t", contract | keys, Project(tmp_path))

    return made


ACCEPTED = [
    BY_DAY,
    "SELECT B.Booked_On AS Day, count(*) FROM main.s.bookings b GROUP BY ALL HAVING count(*) > 1 ORDER BY 2",
    "SELECT DISTINCT s.bookings.booked_on AS day FROM s.bookings WHERE hotel IN (SELECT id FROM hotels LIMIT 3)",
    "WITH b AS (SELECT * FROM bookings), d(day, n) AS (SELECT booked_on, 1 FROM b) SELECT * FROM (SELECT d.* FROM d)",
    "SELECT booked_on AS day, h.city FROM bookings b LEFT JOIN hotels h ON b.hotel = h.id ANTI JOIN tests USING (id)",
    "SELECT booked_on AS day FROM hotels h RIGHT JOIN bookings b ON b.hotel = h.id",
    "SELECT c.day FROM calendar c JOIN bookings b ON c.day = b.booked_on AND c.is_open",
    "SELECT c.booked_on AS day FROM calendar c JOIN bookings USING (booked_on)",
    f"SELECT *, total / sum(total) OVER (PARTITION BY day) AS share FROM ({BY_DAY})",
    "SELECT booked_on AS day, rank() OVER w AS n FROM bookings WINDOW w AS (PARTITION BY hotel, booked_on ORDER BY id)",
    "SELECT booked_on AS day FROM bookings QUALIFY row_number() OVER (PARTITION BY day ORDER BY id) = 1",
    "SELECT booked_on AS day, n FROM bookings JOIN (SELECT id, rank() OVER (ORDER BY id) AS n FROM hotels) USING (id)",
    "SELECT booked_on AS day, tag FROM bookings LATERAL VIEW explode(tags) x AS tag",
    f"({BY_DAY})",
]


def test_queries_that_stay_inside_their_slices_are_accepted(bundle):
    found = {query: spark_sql(slicing_of(bundle(query)).by["day"]) for query in ACCEPTED}
    assert found == dict.fromkeys(ACCEPTED, "booked_on")


@pytest.mark.parametrize(
    ("output", "by", "keys", "traced"),
    [
        ("DATE(booked_at) AS day", "to_date((booked_at))", {}, "DATE(booked_at)"),
        ("CAST(booked_at AS DATE) AS day", "booked_at", {}, "CAST(booked_at AS DATE)"),
        ("b.stay.first AS day", "stay.first", {}, "stay.first"),
        ("a + 1 AS n, n * 2 AS day", "(a + 1) * 2", {}, "(a + 1) * 2"),
        ("booked_on", "booked_on", {"column_mapping": {"booked_on": "day"}}, "booked_on"),
        ("a AS d", "trunc(a, 'MM')", {"transform": {"derive": {"day": "trunc(d, 'MM')"}}}, "TRUNC(a, 'MM')"),
        ("a AS day", "a", {"transform": {"cast": {"day": "date"}}}, "CAST(a AS DATE)"),
        ("stay", "stay.first", {"shape": {"columns": {"stay.first": "day"}}}, "stay.`first`"),
    ],
)
def test_the_slice_is_followed_through_the_query_and_the_transforms(bundle, output, by, keys, traced):
    assert spark_sql(slicing_of(bundle(f"SELECT {output} FROM bookings b", by, **keys)).by["day"]) == traced


REFUSED = {
    f"SELECT *, sum(total) OVER (ORDER BY day) AS running FROM ({BY_DAY})": "the window function sum sees other slices",
    "SELECT booked_on AS day, lag(id) OVER w FROM bookings WINDOW w AS (PARTITION BY hotel)": "window function lag",
    "SELECT booked_on AS day FROM bookings QUALIFY rank() OVER (PARTITION BY year(booked_on) ORDER BY id) = 1": "rank",
    "SELECT booked_on AS day FROM (SELECT *, ntile(4) OVER (ORDER BY id) AS n FROM bookings)": "window function ntile",
    f"{BY_DAY} ORDER BY 2 LIMIT 10": "LIMIT works on all slices",
    "SELECT booked_on AS day FROM (SELECT * FROM bookings LIMIT 5)": "LIMIT works on all slices",
    f"({BY_DAY}) LIMIT 5": "LIMIT works on all slices",
    "SELECT booked_on AS day FROM bookings TABLESAMPLE (10 PERCENT)": "TABLESAMPLE",
    "SELECT a.booked_on AS day FROM bookings a JOIN s.bookings b USING (guest)": "is read more than once",
    "SELECT booked_on AS day, amount / (SELECT sum(amount) FROM bookings) FROM bookings": "is read more than once",
    f"WITH d AS ({BY_DAY}) SELECT a.day FROM d a JOIN d b ON a.day = b.day + 1": "through d, is read more than once",
    "SELECT day, (SELECT max(id) FROM bookings) FROM calendar": "a subquery in an expression reads main.s.bookings",
    "SELECT day FROM calendar WHERE day IN (SELECT booked_on FROM bookings)": "a subquery in an expression",
    f"WITH d AS ({BY_DAY}) SELECT day FROM calendar": "nothing uses d",
    "SELECT booked_on AS day FROM bookings GROUP BY ROLLUP (booked_on)": "ROLLUP adds totals",
    "SELECT booked_on AS day FROM bookings GROUP BY booked_on, hotel WITH CUBE": "CUBE adds totals",
    "SELECT booked_on AS day FROM bookings GROUP BY GROUPING SETS ((booked_on), ())": "GROUPING SETS adds totals",
    "SELECT max(booked_on) AS day FROM bookings GROUP BY hotel": "the query must group by the slice",
    "SELECT booked_on AS day FROM hotels h LEFT JOIN bookings ON hotel = h.id": "LEFT JOIN has main.s.bookings on its",
    "SELECT booked_on AS day FROM bookings FULL JOIN hotels h ON hotel = h.id": "FULL JOIN has main.s.bookings on its",
    "SELECT booked_on AS day FROM bookings RIGHT JOIN hotels h ON hotel = h.id": "RIGHT JOIN has main.s.bookings on",
    "SELECT day FROM calendar ANTI JOIN bookings ON day = booked_on": "the ANTI JOIN looks for a match in all slices",
    f"{BY_DAY} UNION ALL SELECT day, total FROM archive": "UNION mixes the rows of main.s.bookings with others",
    "SELECT checked_in AS day FROM bookings": "the query computes day as checked_in",
    "SELECT booked_on + 1 AS day FROM bookings": "the query computes day as booked_on + 1",
    "SELECT h.booked_on AS day FROM bookings JOIN hotels h ON hotel = h.id": "computes day as h.booked_on",
    "SELECT c.day FROM bookings b LEFT JOIN calendar c ON c.day = b.booked_on": "computes day as c.day",
    "SELECT c.day FROM bookings b JOIN calendar c ON c.day = b.booked_on OR c.is_holiday": "computes day as c.day",
    "SELECT booked_on FROM bookings": "the query has no column 'day'",
    "SELECT booked_on AS day FROM bookings JOIN t USING (id)": "reads main.s.t itself",
    "SELECT booked_on AS day FROM hotels": "changed_in: the source doesn't read bookings; it reads main.s.hotels",
}


def test_a_query_that_reaches_across_slices_is_refused_by_name(bundle):
    for query, cause in REFUSED.items():
        with pytest.raises(ContractError) as caught:
            bundle(query)
        assert cause in str(caught.value), query


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mode": "overwrite", "replace_by": None}, "refresh: needs mode: replace"),
        ({"source": {"type": "csv", "path": "a.csv"}}, "refresh: needs a sql source"),
        ({"watermark_columns": "day"}, "watermark_columns: not valid with refresh"),
        ({"execution": {"window": {"column": "day", "every": "1 day", "start": "2026-01-01"}}}, "windows are not"),
        ({"replace_by": ["day", "hotel"]}, "refresh.by: needs an expression for each column of replace_by"),
        ({"replace_by": "days"}, "refresh.by.day: is not in replace_by. Did you mean 'days'?"),
        ({"by": "max(booked_on)"}, "refresh.by.day: must be an expression over one row"),
        ({"by": "'all'"}, "refresh.by: names no column"),
        ({"transform": {"derive": {"n": "sum(total) OVER ()"}}}, "transform.derive.n: refresh can't"),
        ({"filter_expression": "total > avg(total) OVER ()"}, "filter_expression: refresh can't"),
        ({"transform": {"deduplicate": {"keys": "total", "order_by": "day"}}}, "add day to the keys"),
        ({"transform": {"standardize": {"day": "trim"}}}, "day comes from transform.standardize"),
        ({"transform": {"derive": {"day": "day + 1"}}}, "the query computes day as booked_on + 1"),
    ],
)
def test_other_keys_that_do_not_go_with_it_are_refused(bundle, keys, message):
    with pytest.raises(ContractError) as caught:
        bundle(**keys)
    assert message in str(caught.value)


def test_changed_in_may_be_a_layer_and_a_table(project):
    project.bundle("bookings", extra="layer: silver")
    refresh = "mode: replace\nreplace_by: day\nrefresh: {changed_in: silver.bookings, by: {day: booked_on}}"
    project.bundle("t", "{type: sql, query_file: t.sql}", refresh)
    project.write("t.sql", BY_DAY.replace("bookings", "{{ table_ref:silver.bookings }}"))
    assert load_bundle(project.root / "t").resolved["refresh"]["changed_in"] == "main.s.bookings"
