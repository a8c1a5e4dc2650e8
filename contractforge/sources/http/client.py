"""Fetching one response to a file: retries, pacing, redirects and size limits."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from contractforge.contracts.sources import Auth, Limits, Source
from contractforge.errors import SourceRefusedError, SourceUnavailableError, UsageError
from contractforge.redaction import Secrets
from contractforge.sources.http import documents
from contractforge.sources.http.auth import Credentials
from contractforge.version import __version__

_ATTEMPTS = 5
_MAX_REDIRECTS = 10
_MAX_WAIT_SECONDS = 600
_fetching = threading.local()

# httpx logs each URL whole, and a query string may hold a key.
logging.getLogger("httpx").addFilter(lambda record: not getattr(_fetching, "is_on", False))


@dataclass(frozen=True)
class Call:
    method: str
    url: httpx.URL
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """As httpx takes it: under `json`, `data` or `content`."""


class _TryAgain(SourceUnavailableError):
    wait: float | None = None


def parse_url(text: str, base: httpx.URL | None = None) -> httpx.URL:
    try:
        url = base.join(text) if base else httpx.URL(text)
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise (SourceRefusedError if base else UsageError)(
            f"{shown(base)} leads to something that is no HTTP URL" if base else "source: a URL is not valid"
        )
    return url


def shown(url: httpx.URL) -> str:
    return str(url.copy_with(query=None, fragment=None, userinfo=b""))


def is_same_host(url: httpx.URL, home: httpx.URL) -> bool:
    """The same host and port, and no downgrade from https."""
    return (url.host, url.port) == (home.host, home.port) and url.scheme in (home.scheme, "https")


class Client:
    def __init__(self, source: Source, secrets: Secrets, scratch: Path) -> None:
        self.limits = source.limits or Limits()
        self.home = parse_url(source.address)
        self._secrets = secrets
        self._scratch = scratch
        self._credentials = Credentials(source.auth or Auth(), secrets, self._post_form)
        self._next_request_at = 0.0
        self._http = httpx.Client(
            timeout=self.limits.timeout_seconds, headers={"User-Agent": f"contractforge/{__version__}"}
        )

    def close(self) -> None:
        self._http.close()

    def sign_in(self) -> None:
        """Get a token, if the source needs one."""
        self._credentials.headers()

    def is_secret(self, text: str) -> bool:
        return self._secrets.redact(text) != text

    def fetch(
        self, call: Call, to: Path, check_size: Callable[[int], None], allow: Collection[int] = ()
    ) -> httpx.Response:
        """Write the body to a file. Any status but success and those in `allow` is an error."""
        response = self._retried(lambda: self._follow_redirects(call, to, check_size))
        if response.status_code == 401 and self._credentials.renew():
            response = self._retried(lambda: self._follow_redirects(call, to, check_size))
        status = response.status_code
        if status not in allow and (not response.is_success or status == 206):
            advice = "; check source.auth" if status in (401, 403) else ""
            if not is_same_host(response.url, self.home):
                advice = "; it is on another host than the source's URL, so it was sent no credentials"
            raise (SourceUnavailableError if status == 404 else SourceRefusedError)(f"{_status_line(response)}{advice}")
        return response

    def fetch_once(self, call: Call, to: Path, check_size: Callable[[int], None]) -> httpx.Response:
        """Like `fetch`, but with no retry, and no error for any status."""
        return self._follow_redirects(call, to, check_size)

    def _retried(self, action: Callable[[], httpx.Response]) -> httpx.Response:
        def wait(state: RetryCallState) -> float:
            asked = getattr(state.outcome and state.outcome.exception(), "wait", None)
            backoff = 1 if self.limits.retry_backoff_seconds is None else self.limits.retry_backoff_seconds
            return float(min(backoff * 2 ** (state.attempt_number - 1), _MAX_WAIT_SECONDS) if asked is None else asked)

        attempts = _ATTEMPTS if self.limits.retry_attempts is None else self.limits.retry_attempts
        try:
            return Retrying(
                retry=retry_if_exception_type(_TryAgain), stop=stop_after_attempt(attempts), wait=wait, reraise=True
            )(action)
        except _TryAgain as error:
            tries = f"{attempts:,} tries" if attempts > 1 else "1 try"
            raise SourceUnavailableError(f"{error}, after {tries}") from None

    def _follow_redirects(self, call: Call, to: Path, check_size: Callable[[int], None]) -> httpx.Response:
        for _ in range(_MAX_REDIRECTS + 1):
            response = self._send(self._with_credentials(call), to, check_size)
            if not response.has_redirect_location:
                return response
            call = replace(call, url=parse_url(response.headers["location"], call.url))
            if response.status_code == 303:
                call = replace(call, method="GET", body={})
        raise SourceRefusedError(f"{shown(call.url)} redirects more than {_MAX_REDIRECTS} times")

    def _with_credentials(self, call: Call) -> Call:
        """Another host gets none of the contract's headers, since any of them may be a credential."""
        if is_same_host(call.url, self.home):
            return replace(call, headers={**call.headers, **self._credentials.headers()})
        if self.is_secret(f"{call.url.raw_path.decode()} {call.body}"):
            raise SourceRefusedError(
                f"the source leads to another host, {call.url.host}, and a secret would go with it"
            )
        return replace(call, headers={})

    def _post_form(self, url: str, form: Mapping[str, str], headers: Mapping[str, str]) -> tuple[int, bytes]:
        call = Call("POST", parse_url(url), {"Accept": "application/json", **headers}, {"data": form})
        try:
            response = self._retried(
                lambda: self._send(call, self._scratch, lambda size: Limits().require_within("max_page_bytes", size))
            )
            return response.status_code, self._scratch.read_bytes()
        finally:
            self._scratch.unlink(missing_ok=True)

    def _send(self, call: Call, to: Path, check_size: Callable[[int], None]) -> httpx.Response:
        if (wait := self._next_request_at - time.monotonic()) > 0:
            time.sleep(wait)
        to.unlink(missing_ok=True)  # overwriting a file would flush it to disk, which is slow
        self._next_request_at = time.monotonic() + 60 / (self.limits.rate_limit_per_minute or float("inf"))
        with (
            _http_errors(call.url),
            self._http.stream(call.method, call.url, **_as_sent(call)) as response,
            to.open("wb") as file,
        ):
            if response.status_code in (408, 425, 429, 500, 502, 503, 504):
                raise _retry_error(response)
            if response.is_success and (stated := response.headers.get("content-length", "")).isdecimal():
                check_size(int(stated))
            for chunk in response.iter_bytes():  # decompressed, so the limit also applies to compressed bodies
                if not response.is_success and file.tell() > 65_536:
                    break
                file.write(chunk)
                check_size(file.tell() if response.is_success else 0)
        return response


def _as_sent(call: Call) -> dict[str, Any]:
    """httpx's arguments. JSON is encoded here, since httpx's encoder has no exact decimals."""
    if "json" not in call.body:
        return {"headers": call.headers, **call.body}
    headers = httpx.Headers(call.headers)
    headers.setdefault("Content-Type", "application/json")
    return {"headers": headers, "content": documents.as_json(call.body["json"])}


def _status_line(response: httpx.Response) -> str:
    """Never with the body, which may repeat a credential or hold a row."""
    return (
        f"{shown(response.url)} answered {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
    )


def _retry_error(response: httpx.Response) -> SourceUnavailableError:
    error, asked = _TryAgain(_status_line(response)), response.headers.get("retry-after", "").strip()
    try:
        is_number = asked.replace(".", "", 1).isdecimal()
        error.wait = (
            float(asked) if is_number else max(0, (parsedate_to_datetime(asked) - datetime.now(UTC)).total_seconds())
        )
    except (ValueError, TypeError):
        return error
    if error.wait > _MAX_WAIT_SECONDS:
        return SourceUnavailableError(f"{_status_line(response)}, and asks to wait {error.wait:,.0f} seconds")
    return error


@contextmanager
def _http_errors(url: httpx.URL) -> Iterator[None]:
    _fetching.is_on = True
    try:
        yield
    except (httpx.LocalProtocolError, UnicodeEncodeError):
        raise UsageError("source: a header or the method holds a character that HTTP doesn't allow") from None
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise SourceRefusedError(
                f"the certificate of {url.host} is not trusted; name its authority's file in SSL_CERT_FILE"
            ) from None
        cause = f": {error}" if isinstance(error, httpx.NetworkError) and str(error) else ""
        raise _TryAgain(f"{shown(url)} gave no complete answer ({type(error).__name__}{cause})") from None
    finally:
        _fetching.is_on = False
