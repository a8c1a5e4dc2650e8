"""The SDK's client, with its errors as the product's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

from databricks.sdk import WorkspaceClient, errors
from databricks.sdk.config import Config
from databricks.sdk.service.iam import User
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from contractforge.contracts.access import normal_principal
from contractforge.errors import JobError, PrivilegeError, UsageError
from contractforge.sql.privileges import missing_privilege
from contractforge.version import __version__

Connect = Callable[[], WorkspaceClient]
T = TypeVar("T")
UNITY_CATALOG = "/api/2.1/unity-catalog"
_TIMEOUT_SECONDS = 120


def connect(**arguments: Any) -> WorkspaceClient:
    """Without arguments, it signs in as the SDK usually does: by environment variables or a profile."""
    product = {"product": "contractforge", "product_version": __version__}
    return WorkspaceClient(config=Config(**{"retry_timeout_seconds": _TIMEOUT_SECONDS, **product, **arguments}))


class Api:
    def __init__(self, connect: Connect) -> None:
        self._open = connect

    @cached_property
    def client(self) -> WorkspaceClient:
        try:
            client = self._open()
            # The SDK fetches an OAuth token only within the first call, and doesn't wait out a 429 there.
            pause = wait_exponential(0.5)
            Retrying(retry=retry_if_exception(_is_busy), stop=stop_after_attempt(5), wait=pause, reraise=True)(
                client.config.authenticate
            )
            return client
        except ValueError as error:
            raise _refused_sign_in(error) from None

    @cached_property
    def _me(self) -> User:
        with self.errors(name_the_grantee=False):
            return self.client.current_user.me()

    @property
    def principal(self) -> str:
        """A user's e-mail address, or a service principal's application id."""
        return self._me.user_name or ""

    @property
    def identities(self) -> frozenset[str]:
        """The principal and its direct groups, except the workspace's `admins` and `users`, which hold no grants."""
        groups = {group.display for group in self._me.groups or () if group.display} - {"admins", "users"}
        return frozenset(map(normal_principal, (self.principal, "account users", *groups)))

    @contextmanager
    def errors(self, *, name_the_grantee: bool = True) -> Iterator[None]:
        try:
            yield
        except errors.PermissionDenied as error:
            reason = _first_line(error)
            with_grant = name_the_grantee and missing_privilege(reason) and missing_privilege(reason, self.principal)
            raise with_grant or PrivilegeError(f"Databricks refused: {reason}") from None
        except (errors.Unauthenticated, errors.BadRequest, errors.NotFound) as error:
            raise UsageError(f"Databricks refused: {_first_line(error)}") from None
        except OSError as error:  # the base class of the SDK's other errors, its timeouts and requests' errors
            # The SDK waits out a 429 or 503 by itself. When it gives up, the last answer is the timeout's cause.
            last = f" ({_first_line(error.__cause__)})" if isinstance(error, TimeoutError) and error.__cause__ else ""
            raise JobError(f"Databricks did not answer as it should: {_first_line(error)}{last}") from None
        except ValueError as error:
            if not hasattr(error, "status_code"):  # only a failed token renewal has a status code
                raise
            raise _refused_sign_in(error) from None

    def find(self, get: Callable[[WorkspaceClient], T]) -> T | None:
        """What `get` returns, or None if Databricks has no such object."""
        with self.errors(), suppress(errors.NotFound):
            return get(self.client)
        return None

    def call(
        self, method: str, path: str, *, query: dict[str, Any] | None = None, body: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """Call the REST API with plain JSON, since the SDK's classes drop keys and values that they don't know."""
        with self.errors():
            headers = {"Accept": "application/json"}
            if workspace_id := self.client.config.workspace_id:  # a host may serve several workspaces
                headers["X-Databricks-Workspace-Id"] = workspace_id
            answer = self.client.api_client.do(method, path, query=query, headers=headers, body=body)
        assert isinstance(answer, dict)
        return answer

    def pages(self, path: str, key: str, **query: Any) -> Iterator[dict[str, Any]]:
        """A listing's items. A page may be empty midway. `max_results=0` asks for pages of the server's size."""
        query = {"max_results": 0} | query
        while True:
            page = self.call("GET", path, query=query)
            yield from page.get(key) or ()
            if not page.get("next_page_token"):
                return
            query["page_token"] = page["next_page_token"]


def _is_busy(error: BaseException) -> bool:
    status = getattr(error, "status_code", 0)
    return status == 429 or status >= 500


def _refused_sign_in(error: ValueError) -> JobError | UsageError:
    kind = JobError if _is_busy(error) else UsageError
    return kind(f"can't sign in to Databricks: {str(error).split('. Config: ')[0]}")


def _first_line(error: BaseException) -> str:
    return next(iter(str(error).split(". Config: ")[0].strip().splitlines()), type(error).__name__)
