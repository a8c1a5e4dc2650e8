"""Predicting whether a load would fail because it can't filter out erased people."""

from __future__ import annotations

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.errors import ContractForgeError, ErasureError
from contractforge.ingestion.erased.stops import checked_register
from contractforge.results import ValidationResult
from contractforge.subjects.keys import find_key
from contractforge.workspace import Workspace


def predict_erasure_stop(result: ValidationResult, bundle: Bundle, workspace: Workspace, context: RunContext) -> None:
    """Only a warning: the contract is valid, and checking contracts should not need the erasure key."""
    if not (bundle.ingestion.subject_columns or workspace.folder) or bundle.unchosen_environments:
        return  # a remote warehouse is not asked about every bundle that names nobody
    if workspace.capabilities.submits_jobs or not workspace.may_have_tables:
        return  # on Databricks a job reads the key, and contracts are checked without a sign-in
    try:
        _require_register_and_key(bundle, workspace, context)
    except ErasureError as error:
        result.warnings.append(f"a load from here will fail: {error}")
    except ContractForgeError as error:
        result.unchecked.append(f"whether erased people can be kept out ({context.secrets.redact(str(error))})")


def _require_register_and_key(bundle: Bundle, workspace: Workspace, context: RunContext) -> None:
    ledger, named = workspace.ledger(bundle.evidence_home), bundle.ingestion.subject_columns
    if not (named or ledger.erasures(bundle.environment.evidence_home).kinds):
        return
    register = checked_register(bundle, ledger, workspace.store, workspace.store.open(bundle.target))
    if register and register.kinds.intersection(named):
        register.require_key(find_key(context.secrets, bundle.root))
