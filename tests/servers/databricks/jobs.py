"""One-off runs of the Jobs API."""

import json
import threading
import traceback

from tests.servers.databricks.metastore import Refusal, denied, invalid, missing
from tests.servers.databricks.planner import NO_ROWS

_COMPUTE = {"environment_key", "existing_cluster_id", "new_cluster"}
_STANDARD_ACCESS = {"USER_ISOLATION", "DATA_SECURITY_MODE_STANDARD"}
MOST_PARAMETER_BYTES, LONGEST_TOKEN = 10_000, 64


def volume_of(path):
    return ".".join(path.split("/")[2:5])


class Run:
    def __init__(self, stand_in, run_id, who, body):
        self._stand_in = stand_in
        self.id, self.who, self.body, self.logs, self.error = run_id, who, body, "", None
        self.state = {"life_cycle_state": "PENDING", "state_message": ""}
        self.polls = self.polls_to_fail = 0
        self.may_start, self.has_ended = threading.Event(), threading.Event()
        [self.task] = body["tasks"]
        if len(_COMPUTE & set(self.task)) != 1:
            raise invalid("A task needs one kind of compute.")
        self.is_serverless = "environment_key" in self.task
        existing = stand_in.metastore.more["clusters"].get(self.task.get("existing_cluster_id"))
        access_mode = (existing or self.task.get("new_cluster", {})).get("data_security_mode")
        self.is_dedicated = not self.is_serverless and access_mode not in _STANDARD_ACCESS
        if self.is_serverless:
            specs = {each["environment_key"]: each["spec"] for each in body.get("environments", ())}
            if "libraries" in self.task or self.task["environment_key"] not in specs:
                raise invalid("A serverless task takes its libraries from an environment.")
            libraries = specs[self.task["environment_key"]]["dependencies"]
        else:
            libraries = [each.get("whl", "") for each in self.task["libraries"]]
        [self._wheel_path] = [each for each in libraries if each.endswith(".whl")]
        parameters = self.task["python_wheel_task"].get("parameters", [])
        if len(json.dumps(parameters)) > MOST_PARAMETER_BYTES or len(body.get("idempotency_token", "")) > LONGEST_TOKEN:
            raise invalid("The parameters or the idempotency token are too long.")
        self.wheel = stand_in.on_disk(self._wheel_path)
        self.parameters = [str(stand_in.on_disk(each)) if each.startswith("/Volumes/") else each for each in parameters]

    def answer(self, question, arguments):
        """What the job's runtime asks of Unity Catalog."""
        with self._stand_in.lock:
            try:
                planner = self._stand_in.planner(self.who, is_a_job=True, is_dedicated=self.is_dedicated)
                return {"value": getattr(self, f"_{question}")(planner, *arguments)}
            except Refusal as refusal:
                return {"refusal": refusal.message}

    def _plan(self, planner, statement):
        self._stand_in.log(statement, "job", planner)
        return planner.plan(statement) or NO_ROWS

    def _write(self, planner, mode, table, options, frame=None):
        self._stand_in.log(f"WRITE {mode} {table}", "job", planner)
        return planner.written_by_a_frame(mode, table, frame, options)

    def _path(self, planner, path):
        if str(planner.metastore.folder) in path:
            raise denied("A managed table can't be reached by its path.")

    def _current_catalog(self, planner):
        return planner.metastore.default_catalog

    def _catalogs(self, planner):
        return planner.catalogs()

    def _schema_exists(self, planner, written):
        schema = planner.full_name(written, 2)
        planner.metastore.require(
            self.who, None, schema if schema in planner.metastore.schemas else schema.split(".")[0]
        )
        return schema in planner.metastore.schemas

    def _table_exists(self, planner, written):
        table = planner.full_name(written)
        return self._schema_exists(planner, table.rpartition(".")[0]) and planner.metastore.exists(table)

    def _secret(self, _, scope, key):
        if f"{scope}/{key}" not in self._stand_in.secrets:
            raise missing("Secret", f"{scope}/{key}")
        return self._stand_in.secrets[f"{scope}/{key}"]

    @property
    def result(self):
        return self.state.get("result_state")

    def end(self, result, error=None):
        if self.result is None:
            self.error = error
            self.state = {"life_cycle_state": "TERMINATED", "result_state": result, "state_message": ""}
        self.may_start.set()
        self.has_ended.set()

    def work(self, runner):
        self.may_start.wait()
        if self.result is None:
            self.state = {"life_cycle_state": "RUNNING", "state_message": ""}
            try:
                may_read = self._stand_in.metastore.allows(self.who, "READ VOLUME", volume_of(self._wheel_path))
                error = runner(self) if may_read and self.wheel.is_file() else "Library installation failed"
            except Exception:
                error = traceback.format_exc().replace("\n", " | ")[-480:]
            self.end("FAILED" if error else "SUCCESS", error)


class Jobs:
    def __init__(self, stand_in):
        self._stand_in = stand_in
        self.runs, self._threads = [], []
        self.runner = None
        self.held = False
        """Whether new runs stay pending until a test sets their `may_start`."""

    def of(self, table):
        return [run for run in self.runs if run.body["run_name"].endswith(f".{table}")]

    def submit(self, who, body):
        token = body.get("idempotency_token")
        if earlier := [run for run in self.runs if token and run.body.get("idempotency_token") == token]:
            return {"run_id": earlier[0].id}
        self.runs.append(run := Run(self._stand_in, 1000 + 2 * len(self.runs), who, body))
        if not self.held:
            run.may_start.set()
        self._threads.append(thread := threading.Thread(target=run.work, args=[self.runner], daemon=True))
        thread.start()
        return {"run_id": run.id}

    def find(self, run_id):
        if not (found := [run for run in self.runs if run.id == int(run_id)]):
            raise invalid(f"Run {run_id} does not exist.")
        return found[0]

    def get(self, run_id):
        run = self.find(run_id)
        if run.polls_to_fail:
            run.polls_to_fail -= 1
            raise Refusal(409, "ABORTED", "The poll was aborted.")
        run.polls += 1
        task = {"task_key": run.task["task_key"], "run_id": run.id + 1, "state": run.state, "start_time": 1}
        return {
            "run_id": run.id,
            "state": run.state,
            "tasks": [task],
            "run_page_url": f"{self._stand_in.url}/run/{run.id}",
        }

    def pause(self, seconds):
        """A client's pause between two polls, cut short when the latest unfinished run ends."""
        if unfinished := [run for run in self.runs if run.result is None]:
            unfinished[-1].has_ended.wait(seconds)

    def output(self, task_run_id):
        run = self.find(int(task_run_id) - 1)  # the parent's own id is refused
        return {"logs": run.logs, **({"error": run.error} if run.error else {})}

    def cancel(self, run_id):
        self.find(run_id).end("CANCELED")
        return {}

    def close(self):
        for run in self.runs:
            run.end("CANCELED")
        for thread in self._threads:
            thread.join()
