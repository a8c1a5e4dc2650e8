"""The sign-in methods that the Databricks provider documents for its connections. That provider exposes no token."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import requests
from airflow.providers.databricks.hooks import databricks_base as provider
from databricks.sdk.config import Config
from databricks.sdk.credentials_provider import CredentialsStrategy
from databricks.sdk.oauth import Refreshable, Token
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from contractforge.errors import JobError, UsageError

Headers = Callable[[], dict[str, str]]
_TRANSIENT_STATUSES = (429, 500, 502, 503, 504)
_RETRIES = Retry(4, allowed_methods=None, status_forcelist=_TRANSIENT_STATUSES, backoff_factor=1, raise_on_status=False)
_TIMEOUT_SECONDS = 30


class _Renewed(Refreshable):
    """A token that is fetched again shortly before it expires."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        super().__init__()
        self._fetch = fetch

    def refresh(self) -> Token:
        return self._fetch()


def _bearer(fetch: Callable[[], Token]) -> Headers:
    source = _Renewed(fetch)
    return lambda: {"Authorization": f"Bearer {source.token().access_token}"}


@dataclass(frozen=True, repr=False)
class SignIn(CredentialsStrategy):
    conn_id: str
    login: str | None
    password: str | None
    extra: Mapping[str, Any]
    url: str
    proxies: dict[str, str] = field(default_factory=dict)

    def auth_type(self) -> str:
        return "airflow"

    def __call__(self, cfg: Config) -> Headers:
        own = self._authorization()
        if not (resource_id := self.extra.get("azure_resource_id")):
            return own
        # For a service principal that has a role in Azure, and is not a user of the workspace.
        management = _Renewed(lambda: self._azure_token(provider.AZURE_MANAGEMENT_ENDPOINT))
        return lambda: {
            **own(),
            "X-Databricks-Azure-Workspace-Resource-Id": resource_id,
            "X-Databricks-Azure-SP-Management-Token": management.token().access_token,
        }

    def _authorization(self) -> Headers:
        """Methods are tried in the Databricks provider's order, so that its trigger signs in as the same principal."""
        extra = self.extra
        if token := extra.get("token") or (not self.login and self.password):
            return lambda: {"Authorization": f"Bearer {token}"}
        if any(map(extra.get, ("azure_tenant_id", "use_azure_managed_identity", "use_default_azure_credential"))):
            return _bearer(lambda: self._azure_token(provider.DEFAULT_DATABRICKS_SCOPE))
        if extra.get("service_principal_oauth"):
            return _bearer(lambda: self._oauth_token({"grant_type": "client_credentials"}, self._client()))
        if extra.get("federated_token_provider"):
            return self._federated(self._supplied_jwt)
        if self.login == "federated_aws" or extra.get("federated_aws"):
            return self._federated(self._aws_jwt)
        if self.login == "federated_k8s" or extra.get("federated_k8s"):
            if not extra.get("client_id"):
                raise self._refusal("federation from Kubernetes needs the extra client_id")
            return self._federated(self._kubernetes_jwt)
        if not self.password:
            raise UsageError(f"the connection {self.conn_id} has no token or service principal")
        basic = b64encode(f"{self.login}:{self.password}".encode()).decode()
        return lambda: {"Authorization": f"Bearer {self.password}" if self.login == "token" else f"Basic {basic}"}

    def _refusal(self, reason: str, *, transient: bool = False) -> UsageError | JobError:
        return (JobError if transient else UsageError)(f"can't sign in with the connection {self.conn_id}: {reason}")

    def _client(self) -> tuple[str, str]:
        if not (self.login and self.password):
            raise self._refusal("give the service principal's client id as the login, and its secret as the password")
        return self.login, self.password

    def _module(self, name: str, package: str) -> Any:
        try:
            return import_module(name)
        except ImportError:
            raise self._refusal(f"it needs {package}; install that") from None

    def _post(self, url: str, **arguments: Any) -> Any:
        """POST and return the JSON. The response's body stays out of errors, since it may echo the credentials."""
        with requests.Session() as session:
            session.mount(url, HTTPAdapter(max_retries=_RETRIES))
            try:
                answer = session.post(url, timeout=_TIMEOUT_SECONDS, **arguments)
                if answer.ok:
                    return answer.json()
            except requests.RequestException as error:
                raise self._refusal(f"{url} gave no answer ({type(error).__name__})", transient=True) from None
        status = answer.status_code
        raise self._refusal(f"{url} answered {status} {answer.reason}", transient=status in _TRANSIENT_STATUSES)

    def _oauth_token(self, form: Mapping[str, str], client: tuple[str, str] | None = None) -> Token:
        url = provider.OIDC_TOKEN_SERVICE_URL.format(self.url)
        # A copy of the proxies, to which requests adds the environment's.
        answer = self._post(url, data={"scope": "all-apis", **form}, auth=client, proxies=dict(self.proxies))
        return Token(answer["access_token"], expiry=datetime.now(UTC) + timedelta(seconds=int(answer["expires_in"])))

    def _azure_token(self, resource: str) -> Token:
        identity, extra = self._module("azure.identity", "azure-identity"), self.extra
        through = {"proxies": self.proxies} if self.proxies else {}
        try:
            if extra.get("use_azure_managed_identity"):  # its endpoint is the machine's own, and takes no proxy
                credential = identity.ManagedIdentityCredential(client_id=extra.get("azure_managed_identity_client_id"))
            elif tenant := extra.get("azure_tenant_id"):
                credential = identity.ClientSecretCredential(tenant, *self._client(), **through)
            else:
                credential = identity.DefaultAzureCredential(**through)
            token = credential.get_token(f"{resource}/.default")
        except self._module("azure.core.exceptions", "azure-identity").AzureError as error:
            raise self._refusal(str(error).partition("\n")[0], transient=True) from None
        return Token(token.token, expiry=datetime.fromtimestamp(token.expires_on, UTC))

    def _federated(self, jwt: Callable[[], str]) -> Headers:
        """Without a client id, the account's own federation policy applies."""
        form = provider.TOKEN_EXCHANGE_DATA | ({"client_id": id_} if (id_ := self.extra.get("client_id")) else {})
        return _bearer(lambda: self._oauth_token(form | {"subject_token": jwt()}))

    def _supplied_jwt(self) -> str:
        name = self.extra["federated_token_provider"]
        try:
            jwt = resolve_name(name)()
        except Exception as error:  # the user's own code, whose message may hold a token
            is_transient = isinstance(error, OSError)
            raise self._refusal(f"{name} raised {type(error).__name__}", transient=is_transient) from None
        if not (isinstance(jwt, str) and jwt.strip()):
            raise self._refusal(f"{name} returned no token")
        return jwt.strip()

    def _aws_jwt(self) -> str:
        sts, extra = self._module("airflow.providers.amazon.aws.hooks.sts", "the Amazon provider"), self.extra
        seconds = extra.get("aws_web_identity_token_duration", provider.DEFAULT_AWS_WEB_IDENTITY_TOKEN_DURATION)
        try:
            client = sts.StsHook(aws_conn_id=extra.get("aws_conn_id", "aws_default")).get_conn()
            answer = client.get_web_identity_token(
                Audience=[extra.get("aws_jwt_audience", provider.DEFAULT_AWS_JWT_AUDIENCE)],
                SigningAlgorithm="RS256",
                DurationSeconds=int(seconds),
            )
        except Exception as error:  # botocore's errors have no common base
            raise self._refusal(f"AWS STS gave no token: {error}", transient=True) from None
        return str(answer["WebIdentityToken"])

    def _kubernetes_jwt(self) -> str:
        extra = self.extra
        if projected := extra.get("k8s_projected_volume_token_path"):
            return self._read(projected)
        own = self._read(extra.get("k8s_token_path", provider.DEFAULT_K8S_SERVICE_ACCOUNT_TOKEN_PATH))
        namespace = self._read(extra.get("k8s_namespace_path", provider.DEFAULT_K8S_NAMESPACE_PATH))
        wanted = {
            "audiences": [extra.get("audience", provider.DEFAULT_K8S_AUDIENCE)],
            "expirationSeconds": extra.get("expiration_seconds", 3600),
        }
        answer = self._post(
            f"{provider.K8S_TOKEN_SERVICE_URL}/api/v1/namespaces/{namespace}/serviceaccounts/default/token",
            headers={"Authorization": f"Bearer {own}"},
            json={"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": wanted},
            verify=provider.K8S_CA_CERT_PATH,
        )
        return str(answer["status"]["token"])

    def _read(self, path: str) -> str:
        try:
            return Path(path).read_text(encoding="utf-8").strip()
        except OSError as error:
            raise self._refusal(f"{path} can't be read ({error.strerror})") from None
