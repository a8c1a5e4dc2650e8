"""What reading the log needs of the server and of the role, with what to ask its administrator for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial

from contractforge.errors import ContractForgeError
from contractforge.sizes import spoken_size
from contractforge.sources.postgres_log.connecting import Session
from contractforge.sources.request import Condition

OLDEST_VERSION = 13
_SETTINGS = """
    SELECT name, setting FROM pg_settings WHERE name IN (
        'wal_level', 'max_replication_slots', 'max_wal_senders', 'max_slot_wal_keep_size',
        'rds.logical_replication', 'cloudsql.logical_decoding', 'alloydb.logical_decoding'
    )
"""
_MANAGED_SWITCHES = {
    "rds.logical_replication": "1",
    "cloudsql.logical_decoding": "on",
    "alloydb.logical_decoding": "on",
}
_ROLE = """
    SELECT quote_ident(rolname), rolsuper OR rolreplication,
        (SELECT pg_has_role(oid, 'USAGE') FROM pg_roles WHERE rolname = 'rds_replication'),
        (SELECT count(*) FROM pg_stat_replication)
    FROM pg_roles WHERE rolname = current_user
"""
_shared = partial(Condition, is_shared=True)


def ask_for(statement: str) -> str:
    return f"ask the database's administrator to run: {statement}"


def _setting(name: str, value: object, *, needs_restart: bool = True) -> str:
    then = "restart the server" if needs_restart else "reload its settings"
    return f"ask the database's administrator to set {name} = {value}, and to {then}"


def server_kind(session: Session) -> Condition:
    """Unless this condition is OK, the other conditions can't be checked."""
    if (version := session.version // 10000) < OLDEST_VERSION:
        remedy = f"have it upgraded to {OLDEST_VERSION} or later, or use type: postgres"
        return _shared("server", "FAILED", f"PostgreSQL {version} is too old", remedy)
    if session.value("SELECT pg_is_in_recovery()"):
        return _shared("server", "FAILED", f"{session.server} is a standby", "give the primary's address")
    return _shared("server", "OK", f"PostgreSQL {version}, and not a standby")


def server_settings(session: Session) -> dict[str, str]:
    return dict(session.rows(_SETTINGS))


def wal_level(settings: Mapping[str, str]) -> Condition:
    if (level := settings["wal_level"]) == "logical":
        return _shared("wal_level", "OK", "logical")
    switch = next((each for each in _MANAGED_SWITCHES.items() if each[0] in settings), ("wal_level", "logical"))
    return _shared("wal_level", "FAILED", f"it is {level}, so the log has no rows", _setting(*switch))


def log_limit(settings: Mapping[str, str]) -> Condition:
    name = "max_slot_wal_keep_size"
    if (megabytes := int(settings[name])) < 0:
        remedy = _setting(name, "what the disk can spare, such as '50GB'", needs_restart=False)
        return _shared(
            name, "WARNING", "it is unlimited, so loads that fail or stop can fill the server's disk", remedy
        )
    return _shared(name, "OK", f"the server gives up a slot that holds over {spoken_size(megabytes << 20)}")


def free_slots(settings: Mapping[str, str], taken: int, to_be_made: int, *, needs_snapshot: bool) -> Condition:
    """`to_be_made` counts the permanent slots that this bundle and earlier bundles will create."""
    name = "max_replication_slots"
    most, needed = int(settings[name]), taken + to_be_made + 1
    if needed <= most:
        return _shared(name, "OK", f"it is {most}, which leaves a temporary slot for a snapshot")
    planned = f", first loads will create {to_be_made}" if to_be_made else ""
    message = f"it is {most}; {taken} exist{planned}, and a snapshot needs a temporary one more"
    remedy = f"drop an unused slot, or {_setting(name, f'{needed} or more')}"
    return _shared(name, "FAILED" if needs_snapshot else "WARNING", message, remedy)


def replication(
    session: Session, settings: Mapping[str, str], sign_in: Callable[[], AbstractContextManager[Session]]
) -> Iterator[Condition]:
    """A managed service may grant replication in its own way, so the result of `sign_in` decides."""
    [(role, has_attribute, is_rds_member, senders)] = session.rows(_ROLE)
    most = int(settings["max_wal_senders"])
    try:
        with sign_in():
            refusal = None
    except ContractForgeError as error:
        refusal = str(error)
    if refusal and senders >= most:
        message = f"it is {most}, and a snapshot needs one more than the {senders} in use"
        yield _shared("max_wal_senders", "FAILED", message, _setting("max_wal_senders", f"{senders + 1} or more"))
    else:
        yield _shared("max_wal_senders", "OK", f"it is {most}, which leaves one for a snapshot")
    if refusal and not (has_attribute or is_rds_member):
        grant = f"ALTER ROLE {role} REPLICATION" if is_rds_member is None else f"GRANT rds_replication TO {role}"
        yield _shared("replication", "FAILED", f"{role} may not use replication slots", ask_for(grant))
    elif refusal and senders >= most:
        yield _shared("replication", "NOT_CHECKED", "its connection needs a free WAL sender")
    elif refusal:
        remedy = "connect to the server itself, and not to a pooler; pg_hba.conf must let the role into this database"
        yield _shared("replication", "FAILED", f"a replication connection was not let in: {refusal}", remedy)
    else:
        yield _shared("replication", "OK", f"{role} may use slots, and a replication connection is let in")
