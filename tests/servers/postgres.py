"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "p@ss w/rd&hunter2"
_AS_OWNER = {"user": "postgres"} if os.getuid() == 0 else {}  # the server refuses to run as root


def programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Database:
    def __init__(self, folder, port, name="postgres"):
        self.folder, self.port, self.name = folder, port, name
        self.url = f"jdbc:postgresql://127.0.0.1:{port}/{name}"

    def run(self, sql):
        command = [programs() / "psql", "-qAtX", "-vON_ERROR_STOP=1", "-h", self.folder, "-p", str(self.port)]
        done = subprocess.run([*command, self.name, "reader"], input=sql, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def new_database(self):
        self.run(f"CREATE DATABASE {(name := 'd' + uuid.uuid4().hex)}")
        return Database(self.folder, self.port, name)

    def source(self, **keys):
        auth = {"type": "basic", "username": "reader", "password": "{{ secret:db/password }}"}
        return {"type": "postgres", "url": self.url, "auth": auth} | keys

    def restart_as_standby(self):
        (self.folder / "data/standby.signal").touch()
        self.restart()

    def restart(self, mode="fast"):
        self.as_owner(programs() / "pg_ctl", "restart", "-Ddata", "-llog", "-m", mode)

    def stop(self):
        self.as_owner(programs() / "pg_ctl", "stop", "-Ddata", "-mfast")

    def as_owner(self, *command):
        subprocess.run(command, cwd=self.folder, capture_output=True, check=True, **_AS_OWNER)

    @property
    def version(self):
        return int(self.run("SHOW server_version_num")) // 10000

    @property
    def log(self):
        return (self.folder / "log").read_text()


@contextmanager
def server(more_settings=""):
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        if _AS_OWNER:
            shutil.chown(folder, **_AS_OWNER)

        def do(*command):
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **_AS_OWNER)
            assert done.returncode == 0, done.stderr

        (folder / "password").write_text(PASSWORD)
        logins = "-Ureader --pwfile=password --auth-local=trust --auth-host=scram-sha-256"
        do(programs() / "initdb", "-Ddata", "-EUTF8", "--locale=C", "--no-sync", *logins.split())
        for stem in ("data/server", "other"):
            request = f"req -x509 -nodes -subj /CN={Path(stem).name} -addext subjectAltName=IP:127.0.0.1"
            do("openssl", *request.split(), "-keyout", f"{stem}.key", "-out", f"{stem}.crt")
        shutil.copy(folder / "data/server.crt", folder)
        # Its zone and date style are unusual, so that a reader which depends on them fails.
        settings = (
            "listen_addresses=127.0.0.1 ssl=on fsync=off log_statement=all TimeZone=Asia/Kathmandu DateStyle=German"
            " wal_level=logical max_replication_slots=200"
        )
        options = f"-p {port} -k {folder} " + " ".join(f"-c {each}" for each in f"{settings} {more_settings}".split())
        do(programs() / "pg_ctl", "start", "-Ddata", "-llog", "-o", options)
        try:
            yield Database(folder, port)
        finally:
            do(programs() / "pg_ctl", "stop", "-Ddata", "-mimmediate")
