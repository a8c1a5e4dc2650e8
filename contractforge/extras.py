"""The package's extras that hold a source's driver."""

from __future__ import annotations

from importlib.util import find_spec

from contractforge.errors import UsageError

EXTRAS = {
    "mysql": {"pymysql": "pymysql", "sqlalchemy": "sqlalchemy"},
    "sqlalchemy": {"sqlalchemy": "sqlalchemy"},
    "excel": {"python_calamine": "python-calamine"},
    "avro": {"fastavro": "fastavro"},
    "iceberg": {"pyiceberg": "pyiceberg", "sqlalchemy": "sqlalchemy", "obstore": "obstore"},
    "sftp": {"paramiko": "paramiko"},
    "kafka": {"confluent_kafka": "confluent-kafka"},
    "postgres-cdc": {"psycopg2": "psycopg2-binary"},
}
"""Extra name to the modules that it installs, each with its distribution's name."""


def is_installed(extra: str) -> bool:
    return all(map(find_spec, EXTRAS[extra]))


def distributions_of(*extras: str) -> list[str]:
    return sorted({name for extra in extras for name in EXTRAS[extra].values()})


def install_line(*extras: str) -> str:
    return f"pip install 'airflow-provider-contractforge[{','.join(extras)}]'"


def missing_driver(*extras: str) -> str | None:
    missing = [extra for extra in extras if not is_installed(extra)]
    return f"this source's driver is not installed: {install_line(*missing)}" if missing else None


def require_extras(*extras: str) -> None:
    if message := missing_driver(*extras):
        raise UsageError(message)
