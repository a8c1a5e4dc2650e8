"""Why a request to an object store failed, from the message of obstore or delta-rs, which share one client.

The message goes on with the server's answer, which may quote a key, a token or a signature. So only the status, the
error's code and a region's name are taken from it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

_FROM_A_STORE = re.compile(r"Error performing [A-Z]{3,6} |Generic (S3|MicrosoftAzure|GCS) error")
# delta-rs puts a coloured arrow on a new line in place of each colon.
_ARROW = re.compile(r"\s*(?:\x1b\[\d+m)?↳(?:\x1b\[\d+m)?\s*")
_EXPIRED = re.compile(r"<Code>(ExpiredToken|TokenRefreshRequired)<|has expired|specified time frame|Signed expiry")
_WRONG_REGION = re.compile(r"PermanentRedirect|redirect without LOCATION|region.{0,40} is wrong")
_RIGHT_REGION = re.compile(r"expecting (?:'|&#39;|&apos;)([a-z]{2,4}(?:-[a-z]+)+-\d)\b")
_UNUSABLE_KEY = re.compile(r"Invalid Access Key|Failed parsing an SAS|Missing component in SAS|Unable to decode SAS")
_NO_ANSWERS = {
    "timed out|TimedOut": "no answer in time",
    "Connection ?[Rr]efused": "the connection was refused",
    "dns error": "its host name is unknown",
    "[Cc]ertificate": "its TLS certificate is not trusted",
    "BadScheme|URL scheme is not allowed": "its endpoint is http://, which needs allow_http",
    "reset by peer|connection closed|Incomplete|Broken pipe|ChannelClosed|Canceled": "the connection was dropped",
}


@dataclass(frozen=True)
class StoreFailure:
    text: str
    """Completes a sentence that starts with the store's name."""
    is_final: bool = False
    """Whether the same settings would fail again."""


def is_a_store_failure(error: Exception) -> bool:
    """Whether a ContractForge error came from the store, so that another request would probably fail as slowly."""
    return bool(re.search(r"\b(its|a table's) store ", str(error)))


def store_failure(message: str) -> StoreFailure | None:
    """None if the message is not about a store, or only says that an object is missing."""
    if not _FROM_A_STORE.search(message := _ARROW.sub(": ", message)):
        return None
    message = re.sub(r"https?://[^\s<]+", "", message)  # an object's name could hold any of the words
    status = found[1] if (found := re.search(r"status code: (\d{3})", message)) else ""
    code = re.search(r"<Code>(\w{1,60})</Code>|status code: \d{3} ([A-Za-z ]*)(?!.*<Code>)", message, re.S)
    answer = f"{status} {code[1] or code[2] if code else ''}".strip()
    if _EXPIRED.search(message):
        return StoreFailure(f"refused the credentials, which have expired ({answer})")
    if _WRONG_REGION.search(message):
        region = found[1] if (found := _RIGHT_REGION.search(message)) else "the bucket's"
        return StoreFailure(f"is in another region (set the option region to {region})", is_final=True)
    if status in ("401", "403") or answer == "400 InvalidToken":
        return StoreFailure(f"refused the credentials ({answer}: wrong, expired, or without the right)", is_final=True)
    if _UNUSABLE_KEY.search(message):
        return StoreFailure("can't be signed in to (the account key or SAS token is malformed)", is_final=True)
    if status == "404":
        return StoreFailure(f"does not exist ({answer})") if re.search("Bucket|Container", answer) else None
    if status in ("429", "503"):
        return StoreFailure(f"is busy or out of service ({answer})")
    if "Error performing token request" in message:
        return StoreFailure(f"can't be signed in to (no token was granted: {answer or 'no answer'})")
    causes = (cause for pattern, cause in _NO_ANSWERS.items() if re.search(pattern, message))
    return StoreFailure(f"can't be reached ({answer or next(causes, 'no answer')})")
