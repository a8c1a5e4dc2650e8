"""The workspace, and its HTTP server. Answers come in their awkward forms: throttled, pending, paged and in chunks."""

import json
import pkgutil
import re
import threading
import time
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.projects import REPOSITORY, Warehouse
from tests.servers.databricks import endpoints, sdk_check
from tests.servers.databricks.compute import InProcess, jobs_in_threads
from tests.servers.databricks.endpoints.statements import WAREHOUSE_ID
from tests.servers.databricks.jobs import Jobs
from tests.servers.databricks.metastore import ADMIN, LOADER, SECURITY, Metastore, Refusal, missing
from tests.servers.databricks.on_spark import on_spark
from tests.servers.databricks.planner import Planner
from tests.servers.databricks.routes import ROUTES, Call
from tests.servers.databricks.shortcuts import Shortcuts
from tests.servers.databricks.sql_warehouse import rows_as_text

VOLUME = "/Volumes/main/ops/contractforge"
TOKENS = {f"token-of-{who}": who for who in (ADMIN, LOADER, SECURITY)}
_THROTTLED_EVERY = 40

for _module in pkgutil.iter_modules(endpoints.__path__):
    import_module(f"{endpoints.__name__}.{_module.name}")


class Statement(str):
    """An entry of the log. A job's write of a DataFrame is entered as `WRITE <mode> <table>`."""

    place: str
    """`warehouse` or `job`."""
    who: str
    tables: list
    """The catalog's tables that it reads or changes."""


class StandIn(Warehouse):
    def __init__(self, folder, url, spark, *, takes_shortcuts):
        super().__init__(folder / "metastore")
        self.url, self.spark, self._volume = url, on_spark(spark), folder / "volumes"
        self._volume.mkdir(parents=True)
        self.metastore, self.jobs = Metastore(self.warehouse), Jobs(self)
        self.shortcuts = Shortcuts(self.spark, self.metastore) if takes_shortcuts else None
        self.jobs.runner = InProcess(self)
        self.secrets = {}
        """By `scope/key`."""
        self.newer_fields = set()
        """Fields of requests that this workspace knows, though the SDK doesn't."""
        self.statements, self.calls, self.throttled = [], [], 0
        self.faults = []
        """Calls of an endpoint that it lacks, and its own bugs. Either fails the test."""
        self.executions, self.lock = {}, threading.RLock()

    def planner(self, who, **compute):
        return Planner(self.metastore, self.spark, self.shortcuts, who, **compute)

    def log(self, statement, place, planner):
        self.statements.append(entry := Statement(statement))
        entry.place, entry.who, entry.tables = place, planner.who, planner.tables

    def execute(self, statement, planner):
        with self.lock:
            sql = planner.plan(statement)
        return self.spark.answer(sql) if sql else ([], [])

    def sql(self, statement, who=ADMIN):
        """For a test's own statements, which aren't logged. The values of the rows are text."""
        return rows_as_text(*self.execute(statement, self.planner(who)))

    def close(self):
        self.jobs.close()
        for execution in self.executions.values():
            execution.finish()
        if self.shortcuts:
            self.shortcuts.close()

    def set_up(self, *schemas):
        """With the grants of the manual's set-up page, and no others. Its `crm` stands for each of these."""
        for schema in ("ops", "security", *schemas):
            self.sql(f"CREATE SCHEMA IF NOT EXISTS main.{schema}")
        self.metastore.owners[VOLUME.split("/", 2)[2].replace("/", ".")] = ADMIN
        page = (REPOSITORY / "docs/databricks.md").read_text(encoding="utf-8")
        for grant in re.findall(r"^(GRANT .*?);", page, re.M):
            for schema in schemas:
                self.sql(grant.replace("main.crm ", f"main.{schema} "))

    def environment(self, who):
        """For the command line."""
        return {
            "CONTRACTFORGE_ENGINE": "databricks",
            "CONTRACTFORGE_DATABRICKS_VOLUME": VOLUME,
            "DATABRICKS_WAREHOUSE_ID": WAREHOUSE_ID,
            "DATABRICKS_HOST": self.url,
            "DATABRICKS_TOKEN": f"token-of-{who}",
            "DATABRICKS_AUTH_TYPE": "pat",
        }

    def connections(self):
        """For Airflow, as environment variables."""
        found, address = {}, {"host": "127.0.0.1", "schema": "http", "port": urlsplit(self.url).port}
        for conn_id, who in {"default": LOADER, "access": SECURITY}.items():
            extra = {"engine": "databricks", "databricks_conn_id": f"dbx_{conn_id}"}
            extra |= {"databricks_warehouse_id": WAREHOUSE_ID, "databricks_volume": VOLUME}
            found[f"contractforge_{conn_id}"] = {"conn_type": "contractforge", "extra": extra}
            found[f"dbx_{conn_id}"] = {"conn_type": "databricks", "password": f"token-of-{who}", **address}
        return {f"AIRFLOW_CONN_{conn_id.upper()}": json.dumps(connection) for conn_id, connection in found.items()}

    def changes_since(self, count):
        return [each for each in self.statements[count:] if re.match("ALTER|COMMENT|GRANT|REVOKE|CREATE OR", each)]

    def on_disk(self, path):
        if not f"{path}/".startswith(f"{VOLUME}/") or ".." in path.split("/"):
            raise missing("Volume", path)
        return self._volume / path.removeprefix(VOLUME).lstrip("/")

    def answer(self, call):
        if call.path == "/.well-known/databricks-config":
            return {"workspace_id": sdk_check.WORKSPACE_ID}
        if asked := re.fullmatch(r"/runtime/(\d+)/(\w+)", call.path):  # by a job in a process of its own
            return self.jobs.find(asked[1]).answer(asked[2], call.body)
        with self.lock:
            answer = self._routed(call)
        return answer() if callable(answer) else answer

    def _routed(self, call):
        call.who = TOKENS.get(call.headers.get("Authorization", "").removeprefix("Bearer "))
        if call.who is None:
            raise Refusal(401, "UNAUTHENTICATED", "Invalid access token.")
        asked = f"{call.method} {call.path}"
        # Airflow's trigger would wait for ten seconds.
        if len(self.calls) >= (self.throttled + 1) * _THROTTLED_EVERY and "/jobs/runs/get" not in asked:
            self.throttled += 1
            raise Refusal(429, "TOO_MANY_REQUESTS", "Too many requests.")
        self.calls.append(asked)
        for pattern, endpoint in ROUTES:
            if found := pattern.fullmatch(asked):
                sdk_check.check(call, self.newer_fields)
                return endpoint(call, *found.groups())
        self.faults.append(asked)
        raise Refusal(404, "ENDPOINT_NOT_FOUND", f"No API found for '{asked}'")


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        url, stand_in = urlsplit(self.path), self.server.stand_in
        content, status = self.rfile.read(int(self.headers.get("Content-Length", 0))), 200
        try:
            query = dict(parse_qsl(url.query))
            answer = stand_in.answer(Call(stand_in, self.command, unquote(url.path), query, self.headers, content))
        except Refusal as refusal:
            status, answer = refusal.status, {"error_code": refusal.code, "message": refusal.message}
        except Exception as error:
            stand_in.faults.append(traceback.format_exc())
            status, answer = 500, {"error_code": "INTERNAL_ERROR", "message": f"the stand-in broke: {error!r}"}
        encoded = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header(
            "Content-Type", "application/octet-stream" if isinstance(answer, bytes) else "application/json"
        )
        self.send_header("Content-Length", str(len(encoded)))
        if status == 429:
            self.send_header("Retry-After", "0")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(encoded)

    do_GET = do_POST = do_PUT = do_HEAD = do_PATCH = do_DELETE = _serve

    def log_message(self, *_):
        pass


@contextmanager
def server(folder, spark, **options):
    # The SDK waits for up to two seconds after each throttled call, whatever Retry-After says.
    short_waits = patch("databricks.sdk.clock.RealClock.sleep", lambda _, seconds: time.sleep(seconds / 1000))
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as http, short_waits, jobs_in_threads():
        http.stand_in = stand_in = StandIn(folder, f"http://127.0.0.1:{http.server_port}", spark, **options)
        threading.Thread(target=http.serve_forever, args=[0.02], daemon=True).start()
        try:
            with patch("contractforge.steps.job_runs.time", SimpleNamespace(sleep=stand_in.jobs.pause)):
                yield stand_in
        finally:
            stand_in.close()
            http.shutdown()
    assert not stand_in.faults, "\n".join(stand_in.faults)
