"""Dates and timestamps, in a session whose time zone is UTC."""

from __future__ import annotations

import re
from zoneinfo import available_timezones

from contractforge.errors import SqlError
from contractforge.sql.types import (
    BIGINT,
    DATE,
    DATETIME_KINDS,
    DOUBLE,
    INT,
    INTEGER_KINDS,
    NUMBER_KINDS,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    Kind,
    SqlType,
    decimal,
)

from ..casts import cast, epoch_seconds
from ..from_text import clock_from_parts
from ..intervals import MICROSECONDS, Interval, days_later, shifted
from ..refusal import refuse
from ..registry import Call, Topic
from ..time_patterns import format_clock, parse_clock
from ..values import Sql, Value, checked, fail, instant, let, null, typed, wall_clock

topic = Topic("Dates and times")

_DEFAULT_PATTERN = "yyyy-MM-dd HH:mm:ss"
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DATE_UNITS = {
    **dict.fromkeys(("year", "yyyy", "yy"), "year"),
    **dict.fromkeys(("month", "mon", "mm"), "month"),
    "quarter": "quarter",
    "week": "week",
}
_TIME_UNITS = {"dd": "day", **{unit: unit for unit in MICROSECONDS}}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

# Each part of a date or timestamp: its functions, its names in extract, and its SQL.
_PARTS = (
    ("year", "year y years yr yrs", "year({0})"),
    ("", "yearofweek", "isoyear({0})"),
    ("quarter", "quarter qtr", "quarter({0})"),
    ("month", "month mon mons months", "month({0})"),
    ("weekofyear", "week w weeks", "weekofyear({0})"),
    ("day dayofmonth", "day d days", "day({0})"),
    ("dayofweek", "dayofweek dow", "dayofweek({0}) + 1"),
    ("weekday", "", "isodow({0}) - 1"),
    ("", "dayofweek_iso dow_iso", "isodow({0})"),
    ("dayofyear", "doy", "dayofyear({0})"),
    ("hour", "hour h hours hr hrs", "hour({0})"),
    ("minute", "minute m min mins minutes", "minute({0})"),
    ("second", "", "second({0})"),
)
_PART_FUNCTIONS = {name: sql for names, _, sql in _PARTS for name in names.split()}
_PART_FIELDS = {name: sql for _, names, sql in _PARTS for name in names.split()}


def _clock(call: Call, position: int) -> str:
    return cast(_moment(call, position), TIMESTAMP_NTZ).sql


def _moment(call: Call, position: int) -> Value:
    value = call.args[position]
    return value if value.type == TIMESTAMP_NTZ else call.arg(position, TIMESTAMP)


def _part(call: Call, position: int, sql: str) -> Value:
    of_time = sql.startswith(("hour", "minute", "second"))
    return typed(sql.format(_clock(call, position) if of_time else call.arg(position, DATE)), INT)


@topic.scalar(" ".join(_PART_FUNCTIONS), 1)
def _part_function(call: Call) -> Value:
    return _part(call, 0, _PART_FUNCTIONS[call.name])


@topic.scalar("extract date_part datepart", 2)
def _extract(call: Call) -> Value:
    field = call.text(0).lower()
    if field in ("second", "s", "sec", "seconds", "secs"):
        return typed(f"CAST(microsecond({_clock(call, 1)}) AS DECIMAL(8,0)) * 0.000001", decimal(8, 6))
    if field not in _PART_FIELDS:
        raise SqlError(f"{call.name} has no field '{field}'")
    return _part(call, 1, _PART_FIELDS[field])


topic.template("current_timestamp now", (), TIMESTAMP, "current_timestamp")
topic.template("localtimestamp", (), TIMESTAMP_NTZ, wall_clock("current_timestamp"))
topic.template("current_date curdate", (), DATE, wall_clock("current_timestamp"))
topic.template("current_timezone", (), STRING, "'UTC'")
topic.template("last_day", (DATE,), DATE, "last_day({0})")
topic.template("add_months", (DATE, INT), DATE, "{0} + to_months({1})")
topic.template("dayname", (DATE,), STRING, "strftime({0}, '%a')")
topic.template("monthname", (DATE,), STRING, "strftime({0}, '%b')")
topic.template("date_from_unix_date", (INT,), DATE, "DATE '1970-01-01' + {0}")
topic.template("unix_date", (DATE,), INT, "{0} - DATE '1970-01-01'")
topic.template(
    "make_date",
    (INT, INT, INT),
    DATE,
    f"coalesce(TRY(make_date({{0}}, {{1}}, {{2}})), {fail('make_date was given a day that does not exist')})",
)


@topic.scalar("make_timestamp make_timestamp_ntz", 6)
def _make_timestamp(call: Call) -> Value:
    def attempt(year: str, month: str, day: str, hour: str, minute: str, second: str) -> str:
        start = clock_from_parts(f"make_date({year}, {month}, {day})", hour, minute, "0", "''")
        return (
            f"CASE WHEN {hour} >= 0 AND {minute} >= 0 AND {second} BETWEEN 0 AND 60 "
            f"THEN {start} + to_microseconds(CAST({second} * 1000000 AS BIGINT)) END"
        )

    parts = [*(call.arg(position, INT) for position in range(5)), call.arg(5, decimal(16, 6))]
    clock = Value(checked(attempt, f"{call.name} was given a time that does not exist", *parts), TIMESTAMP_NTZ)
    return clock if call.name.endswith("ntz") else cast(clock, TIMESTAMP)


def _parsed(call: Call, target: SqlType, pattern: str | None) -> Value:
    value, lenient = call.args[0], call.name.startswith("try_")
    if value.type.kind in DATETIME_KINDS or pattern is None:
        if target != TIMESTAMP and value.type.kind in NUMBER_KINDS:
            value = cast(value, STRING)
        return cast(value, target, lenient=lenient)
    text = call.arg(0, STRING)

    def attempt(name: str) -> str:
        return parse_clock(name, pattern, zoned=target != TIMESTAMP_NTZ)

    message = f"{call.name} was given text that does not fit its pattern"
    return cast(Value(let(attempt, text) if lenient else checked(attempt, message, text), TIMESTAMP_NTZ), target)


@topic.scalar("to_date try_to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz", 1, 2)
def _to_moment(call: Call) -> Value:
    target = DATE if call.name.endswith("date") else TIMESTAMP_NTZ if call.name.endswith("ntz") else TIMESTAMP
    return _parsed(call, target, call.text(1) if len(call.args) > 1 else None)


@topic.scalar("unix_timestamp", 0, 2)
@topic.scalar("to_unix_timestamp", 1, 2)
def _unix_timestamp(call: Call) -> Value:
    moment = _parsed(call, TIMESTAMP, call.text(1, _DEFAULT_PATTERN)) if call.args else "current_timestamp"
    return Value(f"(epoch_us({moment}) // 1000000)", BIGINT)


@topic.scalar("date_format", 2)
def _date_format(call: Call) -> Value:
    return Value(format_clock(wall_clock(call.arg(0, TIMESTAMP)), call.text(1)), STRING)


@topic.scalar("from_unixtime", 1, 2)
def _from_unixtime(call: Call) -> Value:
    clock = wall_clock(cast(call.arg(0, BIGINT), TIMESTAMP))
    return Value(format_clock(clock, call.text(1, _DEFAULT_PATTERN)), STRING)


@topic.scalar("timestamp_seconds timestamp_millis timestamp_micros", 1)
def _from_epoch(call: Call) -> Value:
    value = call.args[0]
    if call.name == "timestamp_seconds" and value.type.kind not in INTEGER_KINDS:
        value = call.of_kind(0, Kind.DOUBLE, Kind.DECIMAL)
        if value.type.scale > 6:
            raise refuse("timestamp_seconds of a decimal with more than six places")
        return cast(Value(let(lambda x: f"CASE WHEN isfinite({x}) THEN {x} END", value), value.type), TIMESTAMP)
    size = {"seconds": 1_000_000, "millis": 1_000, "micros": 1}[call.name.removeprefix("timestamp_")]
    count = cast(call.of_kind(0, *INTEGER_KINDS), BIGINT)
    return Value(checked(lambda x: f"TRY(make_timestamptz({x} * {size}))", f"{call.name} overflows", count), TIMESTAMP)


@topic.scalar("unix_seconds unix_millis unix_micros", 1)
def _to_epoch(call: Call) -> Value:
    moment = call.of_kind(0, Kind.TIMESTAMP)
    if call.name == "unix_seconds":
        return epoch_seconds(moment)
    micros = f"epoch_us({moment})"
    if call.name == "unix_micros":
        return Value(micros, BIGINT)
    return Value(let(lambda us: f"{us} // 1000 - CAST({us} % 1000 < 0 AS BIGINT)", micros), BIGINT)


def _unit(call: Call) -> str:
    unit = call.text(0).lower()
    if unit not in _MONTHS and unit not in MICROSECONDS:
        raise refuse(f"{call.name} with the unit {unit.upper()}")
    return unit


@topic.scalar("date_add dateadd", 2, 3, takes_unit=True)
@topic.scalar("timestampadd", 3, takes_unit=True)
@topic.scalar("date_sub", 2)
def _add(call: Call) -> Value:
    if len(call.args) == 2:
        return days_later(call.args[0], call.args[1], "-" if call.name == "date_sub" else "+", call.name)
    unit = _unit(call)
    amount = f"({call.arg(1, BIGINT)} * {_MONTHS.get(unit) or MICROSECONDS[unit]})"
    return shifted(_moment(call, 2), Interval(amount, unit in _MONTHS), "+")


def _whole_months(start: str, end: str) -> str:
    def counted(last: str) -> str:
        months = f"(year({last}) - year({start})) * 12 + month({last}) - month({start})"
        return f"(({months}) * 32 + day({last}) - day({start})) // 32"

    # A last day that is not complete doesn't count.
    first, second = f"CAST({start} AS DATE)", f"CAST({end} AS DATE)"
    earlier, later = (f"CAST({end} AS TIME) {sign} CAST({start} AS TIME)" for sign in "<>")
    adjusted = (
        f"CASE WHEN {second} > {first} AND {earlier} THEN -1 WHEN {second} < {first} AND {later} THEN 1 ELSE 0 END"
    )
    return let(counted, f"{second} + {adjusted}")


@topic.scalar("datediff date_diff", 2, 3, takes_unit=True)
@topic.scalar("timestampdiff", 3, takes_unit=True)
def _difference(call: Call) -> Value:
    if len(call.args) == 2:
        return typed(f"{call.arg(0, DATE)} - {call.arg(1, DATE)}", INT)
    unit, start, end = _unit(call), _clock(call, 1), _clock(call, 2)
    if unit in _MONTHS:
        return typed(f"{let(_whole_months, start, end)} // {_MONTHS[unit]}", BIGINT)
    return typed(f"(epoch_us({end}) - epoch_us({start})) // {MICROSECONDS[unit]}", BIGINT)


@topic.scalar("months_between", 2, 3)
def _months_between(call: Call) -> Value:
    def body(a: str, b: str) -> str:
        months = f"CAST((year({a}) - year({b})) * 12 + month({a}) - month({b}) AS DOUBLE)"
        seconds = " - ".join(f"(day({x}) * 86400 + hour({x}) * 3600 + minute({x}) * 60 + second({x}))" for x in (a, b))
        exact = f"{months} + ({seconds}) / 2678400e0"
        month_ends = f"day({a}) = day(last_day({a})) AND day({b}) = day(last_day({b}))"
        fraction = f"floor(({exact}) * 1e8 + 0.5) / 1e8" if call.flag(2, default=True) else exact
        return f"CASE WHEN day({a}) = day({b}) OR {month_ends} THEN {months} ELSE {fraction} END"

    return Value(let(body, _clock(call, 0), _clock(call, 1)), DOUBLE)


@topic.scalar("trunc", 2)
def _trunc(call: Call) -> Value:
    unit = _DATE_UNITS.get(call.text(1).lower())
    return typed(f"date_trunc('{unit}', {call.arg(0, DATE)})", DATE) if unit else null(DATE)


@topic.scalar("date_trunc", 2)
def _date_trunc(call: Call) -> Value:
    unit = {**_DATE_UNITS, **_TIME_UNITS}.get(call.text(0).lower())
    clock = wall_clock(call.arg(1, TIMESTAMP))
    return Value(instant(f"date_trunc('{unit}', {clock})"), TIMESTAMP) if unit else null(TIMESTAMP)


@topic.scalar("next_day", 2)
def _next_day(call: Call) -> Value:
    name = call.text(1).lower()
    wanted = next((number for number, day in enumerate(_WEEKDAYS, 1) if name in (day, day[:3], day[:2])), None)
    if wanted is None:
        raise SqlError(f"next_day needs a day of the week, not '{name}'")
    return Value(let(lambda d: f"{d} + CAST(({wanted} + 6 - isodow({d})) % 7 + 1 AS INTEGER)", call.arg(0, DATE)), DATE)


def _offset(zone: str) -> int | None:
    """The seconds east of UTC of a fixed zone, or None for a region."""
    if zone in ("UTC", "GMT", "Z"):
        return 0
    if found := re.fullmatch(r"(?:UTC|GMT)?([+-])(0?[0-9]|1[0-7])(?::([0-5][0-9]))?", zone):
        return int(f"{found[1]}1") * (int(found[2]) * 3600 + int(found[3] or 0) * 60)
    if "/" not in zone or zone not in available_timezones():
        raise refuse(f"the time zone '{zone}' (write a region such as Europe/Paris, or an offset such as +01:00)")
    return None


def _utc_to_local(clock: Sql, zone: str) -> str:
    offset = _offset(zone)
    return f"timezone('{zone}', {instant(clock)})" if offset is None else f"({clock} + to_seconds({offset}))"


def _local_to_utc(clock: Sql, zone: str) -> str:
    if (offset := _offset(zone)) is not None:
        return f"({clock} - to_seconds({offset}))"

    def earliest(local: str) -> str:
        # When the clocks go back a local time happens twice. Java takes the first, and DuckDB the second.
        plain = wall_clock(f"timezone('{zone}', {local})")
        day_before = wall_clock(f"timezone('{zone}', {local} - to_days(1))")
        return let(
            lambda old: f"if({_utc_to_local(old, zone)} = {local}, {old}, {plain})", f"{day_before} + to_days(1)"
        )

    return let(earliest, clock)


@topic.scalar("from_utc_timestamp to_utc_timestamp", 2)
def _utc_timestamp(call: Call) -> Value:
    convert = _utc_to_local if call.name.startswith("from") else _local_to_utc
    return Value(instant(convert(wall_clock(call.arg(0, TIMESTAMP)), call.text(1))), TIMESTAMP)


@topic.scalar("convert_timezone", 2, 3)
def _convert_timezone(call: Call) -> Value:
    last = len(call.args) - 1
    universal = _local_to_utc(call.arg(last, TIMESTAMP_NTZ), call.text(0) if last == 2 else "UTC")
    return Value(_utc_to_local(universal, call.text(last - 1)), TIMESTAMP_NTZ)
