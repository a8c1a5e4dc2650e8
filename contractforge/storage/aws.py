"""Signing in to S3. botocore resolves an AWS profile, so that obstore, delta-rs and Spark get the same keys."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from contractforge.errors import ContractForgeError, SourceRefusedError, SourceUnavailableError, UsageError

_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_ALIASES = {"endpoint_url": "endpoint", "default_region": "region", "token": "session_token"}
_VARIABLES = {
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "skip_signature": ("AWS_SKIP_SIGNATURE",),
}
_SIGN_IN_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
)
_ROLES = ("AWS_IAM_ROLE_ARN", "AWS_S3_ASSUME_ROLE_ARN")
_CAPITALISED = (*_ROLES, "AWS_IAM_ROLE_SESSION_NAME", "AWS_S3_ROLE_SESSION_NAME", "AWS_FORCE_CREDENTIAL_LOAD")
"""delta-rs ignores these options in any other spelling."""
_SECONDS_KEPT = 30.0
"""How long keys are cached. In their last 15 minutes, botocore would fetch new keys for every request."""
_LOCK = threading.Lock()


def plain_name(option: str) -> str:
    """The canonical name of an option, which has several spellings."""
    name = option.removeprefix("aws_")
    return _ALIASES.get(name, name)


def is_anonymous(options: Mapping[str, str]) -> bool:
    return options.get("skip_signature", "").lower() in ("true", "1", "yes", "y", "on")


def names_a_role(options: Mapping[str, str]) -> bool:
    """Whether delta-rs is told to assume an IAM role. obstore can't assume a role."""
    return bool(_first_set(*_ROLES)) or any(name.upper() in _ROLES for name in options)


def for_delta_rs(options: Mapping[str, str]) -> dict[str, str]:
    return {name.upper() if name.upper() in _CAPITALISED else name: value for name, value in options.items()}


def signed_in(options: Mapping[str, str]) -> dict[str, str]:
    """The options, plus the region, endpoint and keys that the environment or a profile currently gives.

    If the result has no keys, each library finds and renews the machine's credentials itself.
    """
    known = {name: value for name, variables in _VARIABLES.items() if (value := _first_set(*variables))}
    known |= {plain_name(name): value for name, value in options.items()}
    with _LOCK:
        known = _from_a_profile(known) | known
    if "access_key_id" in known and _first_set("AWS_SESSION_TOKEN"):
        known.setdefault("session_token", "")  # the libraries would sign these keys with the environment's token
    if known.get("endpoint", "").startswith("http:"):
        known.setdefault("allow_http", "true")
    spelled = {plain_name(name): name for name in options}
    return {spelled.get(name, name): value for name, value in known.items() if name != "profile"}


def _from_a_profile(known: Mapping[str, str]) -> dict[str, str]:
    """Options from the AWS profile. A broken profile fails the run only if it is named or its keys are needed."""
    needs_keys = "access_key_id" not in known and not is_anonymous(known)
    if "profile" in known or (needs_keys and not _environment_signs_in()):
        profile = _current_profile(known.get("profile"))
        return profile.place | (profile.keys() if needs_keys else {}) if profile else {}
    if "region" not in known or (needs_keys and "endpoint" not in known):
        with suppress(ContractForgeError):
            return profile.place if (profile := _current_profile(None)) else {}
    return {}


def _environment_signs_in() -> bool:
    """Keys in the environment override a profile. A web identity or container role does so only without botocore."""
    return bool(_first_set("AWS_ACCESS_KEY_ID") or (_first_set(*_SIGN_IN_VARIABLES) and not find_spec("botocore")))


def _first_set(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)


def require_credentials(options: dict[str, str]) -> dict[str, str]:
    """Without credentials, obstore would call the instance metadata service even where that is turned off."""
    known = {plain_name(name): value for name, value in options.items()}
    has_some = _first_set(*_SIGN_IN_VARIABLES) or any(f"AWS_{name.upper()}" in _SIGN_IN_VARIABLES for name in known)
    if not (has_some or is_anonymous(known)) and os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise SourceRefusedError(
            "no AWS credentials were found: give access_key_id and secret_access_key, or a profile, "
            "or skip_signature for a public bucket"
        )
    return options


def _current_profile(name: str | None) -> _Profile | None:
    """The cached profile, read again when a variable or one of its files changes, as when a tool renews the keys."""
    stamps = tuple(_stamp(Path(os.environ.get(variable, usual))) for variable, usual in _FILES.items())
    if not (name or any(stamps) or _first_set("AWS_PROFILE", "AWS_DEFAULT_PROFILE")):
        return None
    return _read_profile(name, (stamps, *((each, os.environ[each]) for each in os.environ if each.startswith("AWS_"))))


def _stamp(file: Path) -> tuple[object, ...] | None:
    try:
        status = file.expanduser().stat()
    except (OSError, RuntimeError):  # RuntimeError: the user has no home folder
        return None
    return file, status.st_mtime_ns, status.st_size


@lru_cache(maxsize=8)
def _read_profile(name: str | None, cache_key: object) -> _Profile:
    return _Profile(name)


class _Profile:
    def __init__(self, name: str | None) -> None:
        if find_spec("botocore") is None:
            raise UsageError("an AWS profile needs botocore: install this package with [s3]")
        from botocore.config import Config
        from botocore.session import Session

        self._session = session = Session(profile=name)
        self._name = session.profile or "default"
        self._keys: dict[str, str] = {}
        self._kept_until = 0.0
        with self._errors():
            session.set_default_client_config(Config(connect_timeout=5, read_timeout=10, retries={"max_attempts": 2}))
            settings = session.get_scoped_config()
            for_s3 = session.full_config.get("services", {}).get(settings.get("services"), {}).get("s3", {})
            for machine_provider in ("container-role", "iam-role"):
                session.get_component("credential_provider").remove(machine_provider)
        place = {"region": settings.get("region"), "endpoint": for_s3.get("endpoint_url", settings.get("endpoint_url"))}
        self.place: dict[str, str] = {name: value for name, value in place.items() if value}

    def keys(self) -> dict[str, str]:
        """Empty if the profile has no keys, or keys in the environment override them."""
        if time.monotonic() >= self._kept_until:
            with self._errors():
                if (found := self._session.get_credentials()) and found.method != "env":
                    now = found.get_frozen_credentials()
                    self._keys = {"access_key_id": now.access_key, "secret_access_key": now.secret_key}
                    self._keys |= {"session_token": now.token} if now.token else {}
            self._kept_until = time.monotonic() + _SECONDS_KEPT
        return self._keys

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """botocore's messages quote the lines of a file, and what a credential_process printed."""
        from botocore import exceptions

        subject = f"the AWS profile '{self._name}'"
        try:
            yield
        except exceptions.ProfileNotFound:
            raise UsageError(f"{subject} is in neither AWS's config file nor its credentials file") from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError):
            raise SourceUnavailableError(f"{subject} gave no credentials: its sign-in service didn't answer") from None
        except exceptions.ClientError as error:
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            code = error.response.get("Error", {}).get("Code", "")
            kind = SourceUnavailableError if status >= 500 or "Throttl" in code else SourceRefusedError
            raise kind(f"{subject} gave no credentials: {error.operation_name} answered {status} {code}") from None
        except (exceptions.BotoCoreError, OSError, EOFError, ValueError, RuntimeError) as error:
            raise SourceRefusedError(f"{subject} gave no credentials: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    kind, text = type(error).__name__, str(error)
    if "still expired" in text:
        return "they have expired"
    if "SSO" in kind or "Token" in kind:
        return "its SSO session has ended; run aws sso login"
    if "custom-process" in text or isinstance(error, OSError | ValueError):
        return "its credential_process failed, or a file that it names can't be read"
    return f"it is incomplete or malformed ({kind})"
