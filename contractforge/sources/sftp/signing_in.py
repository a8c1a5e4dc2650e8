"""Opening an SFTP session: the host is checked first, and only the contract's own credentials are sent."""

from __future__ import annotations

import logging
import re
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress

import paramiko
from paramiko.common import MSG_SERVICE_REQUEST
from paramiko.ssh_exception import IncompatiblePeer

from contractforge.contracts.sources import Auth
from contractforge.errors import SourceRefusedError, SourceUnavailableError
from contractforge.sources.sftp.address import Address
from contractforge.sources.sftp.host_keys import Pin, fingerprint, parse_pins
from contractforge.sources.sftp.private_keys import load_private_key

_ALGORITHMS = {
    **{name: (name,) for name in ("ssh-ed25519", *(f"ecdsa-sha2-nistp{bits}" for bits in (256, 384, 521)))},
    "ssh-rsa": ("rsa-sha2-512", "rsa-sha2-256"),
}
"""For each type of host key, its signature algorithms."""
_WINDOW_BYTES = 16 << 20
LOST = (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError)

# paramiko's thread logs a traceback for each failure that it also raises.
_LOG = logging.getLogger(f"{__name__}.paramiko")
_LOG.propagate = False
_LOG.addHandler(logging.NullHandler())


class _Transport(paramiko.Transport):
    """paramiko asks for the sign-in service before each method, and some servers hang up at the second request.

    Its own remedy, `ServiceRequestingTransport`, has no timeout.
    """

    _has_asked = False

    def _send_message(self, message: paramiko.Message) -> None:
        is_request = (content := message.asbytes())[0] == MSG_SERVICE_REQUEST
        if is_request and self._has_asked:
            self.auth_handler._parse_service_accept(paramiko.Message(content[1:]))  # type: ignore[union-attr]
        else:
            self._has_asked |= is_request
            super()._send_message(message)  # type: ignore[misc]


def unreachable(address: Address, error: BaseException) -> SourceUnavailableError:
    causes: dict[type[BaseException], str] = {
        TimeoutError: "no answer within limits.timeout_seconds",
        ConnectionRefusedError: "the connection was refused",
        socket.gaierror: "its host name is unknown",
    }
    other = "no SSH server answered" if "banner" in str(error) else "the connection was lost"
    cause = next((text for kind, text in causes.items() if isinstance(error, kind)), other)
    return SourceUnavailableError(f"{address.url} can't be reached ({cause})")


def _handshake(address: Address, key_types: Sequence[str], timeout: float) -> paramiko.Transport:
    with ExitStack() as on_failure:
        link = on_failure.enter_context(socket.create_connection((address.host, address.port), timeout))
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        transport = on_failure.enter_context(_Transport(link, default_window_size=_WINDOW_BYTES))
        transport.set_log_channel(_LOG.name)
        transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = timeout
        transport.get_security_options().key_types = [name for each in key_types for name in _ALGORITHMS[each]]
        transport.start_client(timeout=timeout)
        if not transport.initial_kex_done:
            raise TimeoutError
        on_failure.pop_all()
    return transport


def _trusted_transport(address: Address, given: Sequence[Pin], timeout: float) -> paramiko.Transport:
    """A handshake shows only one host key. A pinned fingerprint may be of another key, so each type is tried."""
    pins = [pin for pin in given if pin.is_for(address)]
    revoked = {pin.fingerprint for pin in pins if pin.is_revoked}
    pins = [pin for pin in pins if pin.fingerprint not in revoked]
    pinned_types = {pin.key_type for pin in pins}
    untried = sorted(_ALGORITHMS, key=lambda key_type: key_type not in pinned_types)
    offered: dict[str, str] = {}
    while untried and (not offered or pinned_types & {None, *untried}):
        try:
            transport = _handshake(address, untried, timeout)
        except LOST as error:
            if offered and isinstance(error, IncompatiblePeer | EOFError | ConnectionResetError):
                break  # it has no key of another type
            if isinstance(error, IncompatiblePeer):
                raise SourceRefusedError(f"{address.url} offers only outdated SSH algorithms ({error})") from None
            raise
        key = transport.get_remote_server_key()
        if fingerprint(key.asbytes()) in {pin.fingerprint for pin in pins}:
            return transport
        transport.close()
        offered[key.get_name()] = fingerprint(key.asbytes())
        untried.remove(key.get_name())
    raise _unknown_host(address, offered, is_changed=bool(pins or revoked), has_others=bool(given))


def _unknown_host(address: Address, offered: dict[str, str], *, is_changed: bool, has_others: bool) -> Exception:
    fact = "is an unknown host" + ("; the lines of auth.host_key name other hosts" if has_others else "")
    if is_changed:
        fact = "has a host key that auth.host_key doesn't allow: the key has changed, or this is another machine"
    return SourceRefusedError(
        f"{address.url} {fact}. No credentials were sent. It offers "
        f"{', '.join(f'{key_type} {value}' for key_type, value in offered.items())}. Have the server's owner "
        f'confirm that, then set source.auth.host_key: "{next(iter(offered.values()))}"'
    )


def _sign_in(transport: paramiko.Transport, address: Address, auth: Auth, key: paramiko.PKey | None) -> None:
    """With both a key and a password, the password is sent second, for a server that wants both or no key."""
    user = str(auth.username or address.username)
    refusal: paramiko.AuthenticationException | None = None
    try:
        if key:
            with suppress(paramiko.AuthenticationException) if auth.password else nullcontext():
                transport.auth_publickey(user, key)
        if auth.password and not transport.is_authenticated():
            transport.auth_password(user, auth.password)
    except paramiko.AuthenticationException as error:
        if "timeout" in str(error):
            raise TimeoutError from None
        if re.search("shut down|EOF", str(error)):
            raise EOFError from None
        refusal = error
    if not transport.is_authenticated():
        sent = " and ".join(["private key"] * bool(key) + ["password"] * bool(auth.password))
        hint = "" if refusal else "; it wants a second step too"
        if isinstance(refusal, paramiko.BadAuthenticationType):
            hint = f"; it takes only {', '.join(refusal.allowed_types)}"
        raise SourceRefusedError(f"{address.url} refused the sign-in with this user name and {sent}{hint}")


def _start_sftp(transport: paramiko.Transport, address: Address, timeout: float) -> paramiko.SFTPClient:
    channel = transport.open_session(timeout=timeout)
    channel.settimeout(timeout)
    watchdog = threading.Timer(timeout, transport.close)  # paramiko has no timeout for this request
    watchdog.start()
    try:
        channel.invoke_subsystem("sftp")
    except paramiko.SSHException:
        if transport.is_active():
            raise SourceRefusedError(f"{address.url} accepted the sign-in, and gives this user no SFTP") from None
        raise
    finally:
        watchdog.cancel()
    return paramiko.SFTPClient(channel)


def open_session(address: Address, auth: Auth, timeout: float) -> tuple[paramiko.Transport, paramiko.SFTPClient]:
    key = load_private_key(auth.private_key, auth.passphrase) if auth.private_key else None
    try:
        with ExitStack() as on_failure:
            transport = on_failure.enter_context(_trusted_transport(address, parse_pins(auth.host_key), timeout))
            _sign_in(transport, address, auth, key)
            client = _start_sftp(transport, address, timeout)
            on_failure.pop_all()
    except LOST as error:
        raise unreachable(address, error) from None
    return transport, client
