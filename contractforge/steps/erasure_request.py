"""From a project and a list of identifiers to an erasure's request, which holds only their keyed hashes."""

from __future__ import annotations

from collections.abc import Sequence

from contractforge.backends.choice import DEFAULT_WAREHOUSE
from contractforge.context import RunContext
from contractforge.contracts.loading import Entry, Loader
from contractforge.contracts.subjects import kinds_in, quoting
from contractforge.erasure import limits
from contractforge.erasure.request import Request
from contractforge.errors import ContractError, UsageError
from contractforge.ledger.erasures import Action
from contractforge.steps.recording import require_runnable
from contractforge.subjects.keys import HOW_TO_SET, Key, create_key_file, find_key, random_key
from contractforge.subjects.listing import Kinds
from contractforge.subjects.people import Identifier, people_of, without_identifiers
from contractforge.workspace import Workspace


def _entries(loader: Loader) -> list[Entry]:
    """The whole project's entries, since a person is erased everywhere or not at all."""
    entries = list(map(loader.entry, loader.project.bundle_files))
    may_have_subjects = loader.project.mentioning("subjects")
    if problems := [problem for entry in entries if entry.files in may_have_subjects for problem in entry.problems]:
        raise ContractError(problems)
    return entries


def kinds_of(loader: Loader) -> Kinds:
    bundles = [entry.bundle for entry in _entries(loader) if entry.bundle]
    if not (kinds := kinds_in(bundles)):
        raise UsageError(
            "no contract here has subjects; write subjects: {customer: customer_id} in each that holds people"
        )
    return {kind: [name for each in bundles for name in each.ingestion.subject_columns.get(kind, ())] for kind in kinds}


def request_for(
    loader: Loader,
    workspace: Workspace,
    context: RunContext,
    action: Action,
    identifiers: Sequence[Identifier],
    *,
    reason: str | None = None,
    starts_over: bool = False,
) -> Request:
    if action is Action.VERIFY and identifiers:
        raise UsageError("a verification goes over everyone who was erased, so it takes no identifier")
    if starts_over and action is not Action.ERASE:
        raise UsageError("starting over is an erasure, and not a lift or a verification")
    if not (identifiers or starts_over or action is Action.VERIFY):
        raise UsageError("name somebody, as in --subject customer=42")
    entries, named = _entries(loader), sorted({each.kind for each in identifiers})
    kinds = named if named and not starts_over else list(kinds_of(loader))
    valid = [entry.bundle for entry in entries if entry.bundle]
    bundles = [bundle for bundle in valid if bundle.ingestion.subject_columns.keys() & set(kinds)]
    for bundle in bundles:
        require_runnable(bundle, context)
    homes = {bundle.evidence_home for bundle in bundles}
    key = _key(workspace, context, action, homes, starts_over=starts_over)
    unreached = (*limits.by_the_contracts(entries, kinds), *limits.in_other_environments(loader.project))
    return Request(
        action,
        people_of(identifiers, key),
        tuple(kinds),
        tuple(bundles),
        tuple(str(entry.target) for entry in entries if entry.target),
        () if action is Action.LIFT else tuple(dict.fromkeys(unreached)),
        key,
        reason and without_identifiers(reason, identifiers),
        starts_over,
        tuple(each for each in quoting(valid, kinds) if each.evidence_home in homes),
    )


def _key(
    workspace: Workspace, context: RunContext, action: Action, homes: set[tuple[str, str]], *, starts_over: bool
) -> Key:
    """The erasure key.

    It is created as a file only for the project's default warehouse. Any other warehouse is also loaded from other
    machines, so its key must be a secret.
    """
    root = workspace.project_root
    if key := find_key(context.secrets, root):
        return key
    for register in () if starts_over else (workspace.ledger(home).erasures() for home in homes):
        if register.in_force:
            register.require_key(None)
    if workspace.folder != root / DEFAULT_WAREHOUSE and not context.dry_run:
        raise UsageError(f"an erasure needs a key, which every later load needs too: {HOW_TO_SET}")
    if context.dry_run or action is not Action.ERASE:
        return random_key()
    create_key_file(root)
    key = find_key(context.secrets, root)
    assert key
    return key
