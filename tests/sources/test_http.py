"""APIs are fetched by the same code for both engines."""

import base64
import gzip
import json
import logging
import threading
from decimal import Decimal
from urllib.parse import parse_qs

import pytest

from contractforge.errors import LimitError, SourceRefusedError, TransientError
from contractforge.sources.http import client
from tests.servers import http
from tests.servers.http import Answer

ITEMS = [{"id": number} for number in range(5)]
ALL = [(number,) for number in range(5)]
SECRET = "{{ secret:api/key }}"
AUTH = {
    "basic": (
        {"username": "u", "password": SECRET},
        "Authorization",
        f"Basic {base64.b64encode(b'u:hunter2').decode()}",
    ),
    "bearer_token": ({"token": SECRET}, "Authorization", "Bearer hunter2"),
    "api_key": ({"value": SECRET}, "X-Api-Key", "hunter2"),
}


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_API_KEY", "hunter2")


@pytest.fixture
def waits(monkeypatch):
    waited = []
    real_sleep = client.time.sleep

    def sleep(seconds):
        if threading.current_thread() is not threading.main_thread():  # such as a Spark session's
            real_sleep(seconds)
        elif seconds:
            waited.append(seconds)

    monkeypatch.setattr(client.time, "sleep", sleep)
    return waited


@pytest.fixture
def elsewhere():
    with http.server() as server:
        server.answers(ITEMS[2:])
        yield server


def two_from(start):
    return ITEMS[int(start) : int(start) + 2]


def by_cursor(request):
    start = int(request.query.get("after", 0))
    return {"items": two_from(start), "meta": {"next": str(start + 2) if start < 4 else None}}


def by_link(request):
    start = int(request.query.get("from", 0))
    return Answer({"items": two_from(start)}, headers={"Link": f'<?from={start + 2}>; rel="next"'} if start < 4 else {})


PAGINATION = {
    "page": ({"page_param": "p", "start_page": 0}, lambda request: {"items": two_from(int(request.query["p"]) * 2)}),
    "offset": ({"page_size": 100}, lambda request: {"items": two_from(request.query["offset"])}),
    "cursor": ({"next_cursor_path": "meta.next", "cursor_param": "after"}, by_cursor),
    "link_header": ({}, by_link),
}


def paged(api, kind, **keys):
    settings, api.answer = PAGINATION[kind]
    return api.source(pagination={"type": kind, **settings}, response={"records_path": "items"}, **keys)


@pytest.mark.parametrize("kind", PAGINATION)
def test_every_page_is_read_and_limits_that_just_suffice_pass(embedded, api, kind):
    embedded.load(paged(api, kind, limits={"max_pages": 3, "max_records": 5}))
    assert embedded.rows("id") == ALL


@pytest.mark.parametrize(
    "limit", [{"max_pages": 2}, {"max_records": 4}, {"max_page_bytes": 20}, {"max_total_bytes": 99}]
)
def test_a_limit_reached_with_data_left_fails_and_never_truncates(embedded, api, limit):
    assert isinstance(embedded.refuses(paged(api, "cursor", limits=limit), f"limits.{next(iter(limit))}"), LimitError)


def test_a_size_limit_counts_what_a_response_unpacks_to(embedded, api):
    api.answers(Answer(gzip.compress(b"0" * 5_000_000), headers={"Content-Encoding": "gzip"}))
    embedded.refuses({"type": "http_text", "url": api.url, "limits": {"max_bytes": 100_000}}, "limits.max_bytes")


def test_pages_that_never_end_are_an_error(embedded, api):
    for kind, message in (("cursor", "already read"), ("page", "the same page twice")):
        source = paged(api, kind)
        api.answers({"items": ITEMS, "meta": {"next": "same"}})
        embedded.refuses(source, message)
    assert len(api.requests) == 4


@pytest.mark.parametrize("kind", AUTH)
def test_each_kind_of_auth_is_sent(embedded, api, kind):
    keys, header, value = AUTH[kind]
    api.answer = lambda request: ITEMS if request.headers[header] == value else Answer(status=401)
    assert embedded.load(api.source(auth={"type": kind, **keys})).rows_inserted == 5


def oauth(api):
    keys = {"token_url": f"{api.url}/token", "client_id": "me", "client_secret": SECRET, "scopes": ["a", "b"]}
    return {"type": "oauth_client_credentials", **keys}


def test_a_token_that_stops_working_between_pages_is_renewed(embedded, api):
    source, issued = paged(api, "cursor", auth=oauth(api)), []

    def answer(request):
        if request.path == "/token":
            issued.append(parse_qs(request.body.decode()))
            return {"access_token": f"t{len(issued)}", "expires_in": 3600}
        good = "Bearer t2" if "after" in request.query else "Bearer t1"
        return by_cursor(request) if request.headers["Authorization"] == good else Answer(status=401)

    api.answer = answer
    assert embedded.load(source).rows_inserted == 5
    assert [(form["client_secret"], form["scope"]) for form in issued] == [(["hunter2"], ["a b"])] * 2


def test_a_failed_login_shows_no_secret(embedded, api, caplog, capfd):
    caplog.set_level(logging.INFO)
    api.answer = lambda request: Answer(f"bad {request.headers} {request.query} {request.body}".encode(), 401)
    sources = [api.source(auth={"type": kind, **keys}) for kind, (keys, _, _) in AUTH.items()]
    for source in (*sources, api.source(auth=oauth(api)), api.source({"params": {"key": SECRET}})):
        error = embedded.refuses(source, "401")
        assert isinstance(error, SourceRefusedError)
        shown = f"{error!r}{error.result}{caplog.text}{capfd.readouterr()}"
        assert "hunter2" not in shown + embedded.all_evidence_but_quarantine()


@pytest.mark.parametrize("how", ["redirect", "link"])
def test_credentials_stay_with_their_host(embedded, api, elsewhere, how):
    away = Answer(status=302, headers={"Location": elsewhere.url})
    api.answers(away if how == "redirect" else Answer(ITEMS[:2], headers={"Link": f"<{elsewhere.url}>; rel=next"}))
    request = {"headers": {"X-Own": SECRET}, "params": {"key": SECRET}}
    embedded.load(api.source(request, auth={"type": "api_key", "value": SECRET}, pagination={"type": "link_header"}))
    [seen] = elsewhere.requests
    assert "hunter2" not in f"{seen.headers}{seen.query}"
    assert (4,) in embedded.rows("id")


def test_a_secret_in_the_body_or_the_link_does_not_go_to_another_host(embedded, api, elsewhere):
    api.answers(Answer(status=307, headers={"Location": elsewhere.url}))
    embedded.refuses(api.source({"method": "POST", "json": {"key": SECRET}}), "a secret would go with it")
    api.answers(Answer(status=302, headers={"Location": f"{elsewhere.url}?key=hunter2"}))
    embedded.refuses(api.source({"params": {"key": SECRET}}), "a secret would go with it")
    assert not elsewhere.requests


def test_retry_after_is_honoured_and_other_failures_back_off(embedded, api, waits):
    api.answers(Answer(status=429, headers={"Retry-After": "7"}), Answer(status=503), Answer(status=502), ITEMS)
    embedded.load(api.source(limits={"retry_backoff_seconds": 1}))
    assert waits == [7, 2, 4]
    api.answers(Answer(status=429, headers={"Retry-After": "86400"}))
    assert isinstance(embedded.refuses(api.source(), "asks to wait 86,400 seconds"), TransientError)


def test_requests_are_paced(embedded, api, waits):
    embedded.load(paged(api, "cursor", limits={"rate_limit_per_minute": 1}))
    assert [round(wait, -1) for wait in waits] == [60, 60]


def test_a_connection_cut_in_mid_read_writes_nothing_and_the_retry_succeeds(embedded, api):
    cut = Answer(b"id\n1\n2\n3\n", cut_after=5)
    api.answers(cut, cut, Answer(cut.body))
    source = {"type": "http_csv", "url": api.url, "options": {"header": True}}
    error = embedded.refuses(source | {"limits": {"retry_attempts": 1}}, "gave no complete answer")
    assert isinstance(error, TransientError)
    embedded.load(source | {"limits": {"retry_backoff_seconds": 0}})
    assert embedded.rows("id") == [("1",), ("2",), ("3",)]


@pytest.mark.parametrize(
    ("answer", "rows"),
    [({"at": {"id": 1}}, [{"id": 1}]), ({"at": 5}, [{"value": 5}]), ({"at": ["a"]}, [{"value": "a"}])],
)
def test_an_object_or_a_scalar_at_the_records_path_is_one_row(embedded, api, answer, rows):
    api.answers(answer)
    embedded.load(api.source(response={"records_path": "at"}))
    assert embedded.rows() == rows


def test_raw_mode_keeps_each_page_as_it_came(embedded, api):
    embedded.load(paged(api, "link_header") | {"response": {"mode": "raw", "raw_column": "body"}})
    assert embedded.rows("response_page_number", "body")[2] == (3, '{"items": [{"id": 4}]}')


def test_a_number_keeps_its_digits(embedded, api):
    api.answers(Answer(b'[{"n": 1234567890.123456789012}]'))
    embedded.load(api.source(read={"schema": "n decimal(30,12)"}))
    assert embedded.rows("n") == [(Decimal("1234567890.123456789012"),)]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer(b"<html>Sign in"), "a web page, such as a login form"),
        ({"item": []}, "has no items. Did you mean 'item'"),
        (Answer(status=400), "answered 400 Bad Request"),
        (Answer(status=302, headers={"Location": "/items"}), "redirects more than 10 times"),
        (Answer(status=302, headers={"Location": "file:///a"}), "no HTTP URL"),
    ],
)
def test_an_answer_that_holds_no_records_is_an_error(embedded, api, answer, message):
    api.answers(answer)
    embedded.refuses(api.source(response={"records_path": "items"}), message)


def test_the_watermark_goes_to_the_api(embedded, api):
    places = {"watermark_param": "since", "watermark_header": "X-Since", "watermark_body_field": "filter.since"}
    incremental = {"watermark_column": "at", "watermark_value": "2020-01-01T00:00:00Z", **places}
    source = api.source({"method": "POST", "json": {"filter": {"kind": "a"}}}, incremental=incremental)
    api.answers([{"at": "2024-01-01T01:00:00+01:00"}])
    assert [embedded.load(source, transform={"cast": {"at": "timestamp"}}).rows_inserted for _ in range(2)] == [1, 0]
    for request, since in zip(api.requests, ("2020-01-01T00:00:00Z", "2024-01-01T00:00:00Z"), strict=True):
        assert request.query["since"] == request.headers["X-Since"] == since
        assert json.loads(request.body) == {"filter": {"kind": "a", "since": since}}


def test_raising_the_first_watermark_does_not_make_earlier_keys_look_deleted(embedded, api):
    contract = {"mode": "upsert", "merge_keys": "id", "detect_deletes": True}

    def source(since, *ids):
        api.answers([{"id": each, "at": each * 5} for each in ids])
        return api.source(incremental={"watermark_column": "at", "watermark_value": since, "watermark_param": "since"})

    embedded.load(source("5", 1, 2, 3), **contract)
    embedded.refuses(source("10", 2, 3), "can't tell whether 1 of the table's keys are gone", **contract)
    assert embedded.load(source("5", 2, 3), **contract).rows_deleted == 1
    assert embedded.load(source("10", 3), **contract).rows_deleted == 1
    assert embedded.rows("id") == [(3,)]


@pytest.mark.parametrize("broken", [{"data": None, "errors": [{"message": "quota"}]}, Answer(b"")])
def test_a_broken_page_is_not_taken_for_the_last(embedded, api, broken):
    api.answers({"data": ITEMS, "next": "c"}, broken)
    paging = {"type": "cursor", "next_cursor_path": "next"}
    embedded.refuses(api.source(response={"records_path": "data"}, pagination=paging), "nothing was loaded")


def test_a_link_keeps_its_semicolons_and_a_cursor_goes_into_a_nested_body(embedded, api):
    api.answers(Answer(ITEMS[:2], headers={"Link": '<?p=0>; rel=prev, <?f=a;b&p=2>; rel="next"'}), ITEMS[2:])
    embedded.load(api.source(pagination={"type": "link_header"}))
    assert api.requests[-1].query == {"f": "a;b", "p": "2"}
    api.answers({"id": 1, "next": "c"}, {"id": 2, "next": None})
    paging = {"type": "cursor", "next_cursor_path": "next", "cursor_param": "variables.after"}
    embedded.load(api.source({"method": "POST", "json": {"variables": {"n": 2}}}, pagination=paging))
    assert json.loads(api.requests[-1].body) == {"variables": {"n": 2, "after": "c"}}


def test_a_json_error_is_not_read_as_a_csv_header(embedded, api):
    api.answers(Answer({"error": "quota"}, headers={"Content-Type": "application/json"}))
    embedded.refuses({"type": "http_csv", "url": api.url, "options": {"header": True}}, "answered with JSON")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Answer(status=503), "answered 503 Service Unavailable, after 2 tries"),
        (Answer(status=400), "answered 400 Bad Request"),
        (Answer(b"<html>Sign in"), "a web page"),
    ],
)
@pytest.mark.parametrize("cursor", ["after-ada", "/items/after-ada"])
def test_an_error_names_the_page_and_the_tries_but_not_the_cursor(embedded, api, cursor, answer, message):
    api.answers({"items": [{"id": 1}], "next": cursor}, answer, answer)
    source = api.source(
        response={"records_path": "items"},
        pagination={"type": "cursor", "next_cursor_path": "next"},
        limits={"retry_attempts": 2, "retry_backoff_seconds": 0},
    )
    error = str(embedded.refuses(source, message))
    assert "page 2: " in error
    assert "after-ada" not in error
