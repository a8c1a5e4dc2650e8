"""Authentication headers, and OAuth tokens."""

from __future__ import annotations

import base64
import json
import time
from collections.abc import Callable, Mapping
from urllib.parse import quote

from contractforge.contracts.sources import Auth
from contractforge.errors import SourceRefusedError
from contractforge.redaction import Secrets

PostForm = Callable[[str, Mapping[str, str], Mapping[str, str]], tuple[int, bytes]]
"""Given a URL, a form and headers: the status and the body."""
_OAUTH_ERRORS = ("invalid_client", "invalid_scope", "invalid_request", "invalid_grant", "unauthorized_client")


class Credentials:
    def __init__(self, auth: Auth, secrets: Secrets, post: PostForm) -> None:
        self._auth = auth
        self._secrets = secrets
        self._post = post
        self._token: str | None = None
        self._expires = 0.0

    def headers(self) -> dict[str, str]:
        auth = self._auth
        if auth.type in ("basic", "username_password"):
            return self._basic(auth.username, auth.password)
        if auth.type == "api_key":
            return {auth.header: str(auth.value).strip()}
        if auth.type == "oauth_client_credentials" and (self._token is None or time.monotonic() >= self._expires):
            self._fetch_token()
        return {} if auth.type == "none" else {"Authorization": f"Bearer {str(self._token or auth.token).strip()}"}

    def renew(self) -> bool:
        """After a 401: whether the next request will carry other credentials."""
        had_token, self._token = self._token is not None, None
        return had_token

    def _basic(self, name: str | None, password: str | None) -> dict[str, str]:
        return {
            "Authorization": f"Basic {self._secrets.hide(base64.b64encode(f'{name}:{password}'.encode()).decode())}"
        }

    def _fetch_token(self) -> None:
        auth = self._auth
        url = (
            auth.token_url
            or f"https://login.microsoftonline.com/{quote(str(auth.tenant_id), safe='')}/oauth2/v2.0/token"
        )
        scope = " ".join(filter(None, [auth.scope, *auth.scopes]))
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        client = {"client_id": str(auth.client_id), "client_secret": str(auth.client_secret)}
        status, body = self._post(url, form | client, {})
        if status in (400, 401):  # the standard lets a server accept the client's secret only in a header
            status, body = self._post(url, form, self._basic(*(quote(part, safe="") for part in client.values())))
        try:
            answer = json.loads(body)
            self._token = self._secrets.hide(str(answer["access_token"]))
            self._expires = time.monotonic() + 0.9 * float(answer.get("expires_in") or "inf")
        except (ValueError, KeyError, TypeError):
            reason = next((f", {code}" for code in _OAUTH_ERRORS if code.encode() in body), "")
            raise SourceRefusedError(
                f"source.auth: the token endpoint gave no token (status {status}{reason})"
            ) from None
