"""The DAG that erases people: manual only, and approved."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Param, chain

from contractforge.contracts.documents import MAX_BYTES
from contractforge.contracts.loading import Entry, Loader
from contractforge.ledger.erasures import Action
from contractforge_provider.approval import ApprovalPolicy
from contractforge_provider.factory.trigger_form import MANUAL_ONLY, approval_params
from contractforge_provider.operators.erasure import EraseOperator, ErasureApprovalOperator, ErasurePlanOperator
from contractforge_provider.operators.erasure_form import (
    ACTION_PARAM,
    FILE_PARAM,
    PEOPLE_PARAM,
    SECRET_PARAM,
    START_OVER_PARAM,
)
from contractforge_provider.reports import TAG

_SUBJECTS_KEY = re.compile(rb"""^[^#\n]*\bsubjects["']?\s*:""", re.M)
_DOC = """Takes people out of every table of this project that names them in `subjects`, for good.

1. **plan** counts the rows that would go, and lists what can't be reached.
2. **approve** shows that plan and waits for an answer.
3. **erase** checks the approval, removes the rows and the files that held them, and searches again.

Airflow keeps what is typed into the form. To keep identifiers out of it, list them in a file or a secret.

If **erase** is killed or fails, clear it alone. After any other failure or clear, start a new run.
"""


def has_subjects(loader: Loader) -> bool:
    """Whether any bundle of the project has `subjects`.

    An invalid bundle counts, so that the DAG and its runs stay while the contract is being fixed.
    """
    project = loader.project
    # The other DAGs need every bundle under the path loaded, so only a narrower path has files to search.
    files = project.bundle_files if loader.path == project.root else project.mentioning("subjects")
    return any(map(_names_subjects, map(loader.entry, files)))


def _names_subjects(entry: Entry) -> bool:
    if entry.bundle:
        return bool(entry.bundle.ingestion.subject_columns)
    with suppress(OSError), entry.files.main_file.open("rb") as file:
        return bool(_SUBJECTS_KEY.search(file.read(MAX_BYTES).replace(b"\0", b"")))  # UTF-16 too
    return False


def _form() -> dict[str, Any]:
    """A field that may hold an identifier has no pattern, since Airflow's refusal would repeat the value."""
    text, actions = ["string", "null"], [each.value for each in Action]
    return {
        FILE_PARAM: Param(
            None,
            type=text,
            title="File of people",
            description="A path inside the project's folder. The file has a line such as customer=42 for each person.",
        ),
        SECRET_PARAM: Param(
            None, type=text, title="Secret of people", description="Or a secret that holds those lines, as scope/key."
        ),
        PEOPLE_PARAM: Param(
            None,
            type=["array", "null"],  # with a second type the form shows JSON, and parses what is typed
            title="People",
            description="Or the lines themselves. Airflow keeps them, in the run's conf and in its audit log.",
        ),
        **approval_params(),
        ACTION_PARAM: Param(
            Action.ERASE.value,
            type="string",
            enum=actions,
            title="Action",
            description="Lift lets these people be loaded again. Verify takes no people: it searches for everyone "
            "who was erased, cleans the XComs, and finishes what is pending.",
        ),
        START_OVER_PARAM: Param(
            False,
            type="boolean",
            title="Start over",
            description="After a lost key: these people replace everyone on record.",
        ),
    }


def _keep_from_openlineage(dag: DAG) -> None:
    """Turn off OpenLineage for the DAG, since its events carry the run's conf, which may hold identifiers."""
    try:
        from airflow.providers.openlineage.conf import is_disabled

        if is_disabled():  # the import below would then add 0.7 s to each parse
            return
        from airflow.providers.openlineage.api.emission_policy import extend_global_openlineage_emission_policy
    except ImportError:
        return
    fields = set(dag.params)
    extend_global_openlineage_emission_policy(dag, emit=False)
    for added in map(dag.params.get_param, set(dag.params) - fields):
        added.schema["const"] = added.value  # the form doesn't show a constant


def erasure_dag(
    dag_id: str, folder: Path, env: str | None, conn_id: str, policy: ApprovalPolicy, default_args: Mapping[str, Any]
) -> DAG:
    place: dict[str, Any] = {"bundle": folder, "env": env, "conn_id": conn_id}
    with DAG(
        dag_id,
        description="Plan, approve and carry out an erasure of people.",
        schedule=None,
        allowed_run_types=MANUAL_ONLY,
        params=_form(),
        doc_md=_DOC,
        tags={TAG, "erasure"},
        default_args=dict(default_args),
    ) as dag:
        tasks: list[Any] = [ErasurePlanOperator(task_id="plan", **place)]
        if policy.required:
            tasks.append(ErasureApprovalOperator(task_id="approve", plan_task_id="plan", policy=policy, retries=0))
        erase = EraseOperator(
            task_id="erase",
            plan_task_id="plan",
            approval_task_id="approve" if policy.required else None,
            policy=policy,
            max_active_tis_per_dag=1,
            **place,
        )
        chain(*tasks, erase)
    _keep_from_openlineage(dag)
    return dag
