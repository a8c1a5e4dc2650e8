"""One-off runs of the Jobs API."""

import json
import threading
import traceback

from tests.servers.databricks.metastore import Refusal

_TASK_KEYS = {"task_key", "python_wheel_task", "max_retries", "disable_auto_optimization", "libraries"}
_COMPUTE = {"environment_key", "existing_cluster_id", "new_cluster"}


def invalid(message):
    return Refusal(400, "INVALID_PARAMETER_VALUE", message)


class Run:
    def __init__(self, run_id, body, on_disk):
        self.id, self.body, self.logs, self.error = run_id, body, "", None
        self.state = {"life_cycle_state": "PENDING", "state_message": ""}
        self.polls = self.polls_to_fail = 0
        self.may_start = threading.Event()
        [self.task] = body["tasks"]
        if len(_COMPUTE & set(self.task)) != 1 or set(self.task) - _TASK_KEYS - _COMPUTE:
            raise invalid("A task needs one kind of compute, and no unknown field.")
        if "environment_key" in self.task:
            [spec] = [e["spec"] for e in body["environments"] if e["environment_key"] == self.task["environment_key"]]
            if "libraries" in self.task or not isinstance(spec["environment_version"], str):
                raise invalid("A serverless task takes its libraries from an environment.")
        wheel = spec["dependencies"][0] if "environment_key" in self.task else self.task["libraries"][0]["whl"]
        parameters = self.task["python_wheel_task"]["parameters"]
        if len(json.dumps(parameters)) > 10_000 or len(body["idempotency_token"]) > 64:
            raise invalid("The parameters or the idempotency token are too long.")
        self.wheel, self.parameters = on_disk(wheel), [str(on_disk(each)) for each in parameters]

    @property
    def result(self):
        return self.state.get("result_state")

    def end(self, result, error=None):
        if self.result is None:
            self.error = error
            self.state = {"life_cycle_state": "TERMINATED", "result_state": result, "state_message": ""}
        self.may_start.set()

    def work(self, runner):
        self.may_start.wait()
        if self.result is None:
            self.state = {"life_cycle_state": "RUNNING", "state_message": ""}
            try:
                error = runner(self) if self.wheel.is_file() else "Library installation failed"
            except Exception:
                error = traceback.format_exc().replace("\n", " | ")[-480:]
            self.end("FAILED" if error else "SUCCESS", error)


class Jobs:
    def __init__(self, stand_in):
        self._stand_in = stand_in
        self.runs = []
        self.runner = None
        self.held = False
        """Whether new runs stay pending until a test sets their `may_start`."""

    def of(self, table):
        return [run for run in self.runs if run.body["run_name"].endswith(f".{table}")]

    def submit(self, body):
        if earlier := [run for run in self.runs if run.body["idempotency_token"] == body["idempotency_token"]]:
            return {"run_id": earlier[0].id}
        self.runs.append(run := Run(1000 + 2 * len(self.runs), body, self._stand_in.on_disk))
        if not self.held:
            run.may_start.set()
        threading.Thread(target=run.work, args=[self.runner], daemon=True).start()
        return {"run_id": run.id}

    def _find(self, run_id):
        if not (found := [run for run in self.runs if run.id == int(run_id)]):
            raise invalid(f"Run {run_id} does not exist.")
        return found[0]

    def get(self, run_id):
        run = self._find(run_id)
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

    def output(self, task_run_id):
        run = self._find(int(task_run_id) - 1)  # the parent's own id is refused
        return {"logs": run.logs, **({"error": run.error} if run.error else {})}

    def cancel(self, run_id):
        self._find(run_id).end("CANCELED")
        return {}
