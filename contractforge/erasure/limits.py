"""The copies of personal data that an erasure can't reach. They are listed, and never reported as erased."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_origins import mapped_name
from contractforge.contracts.loading import Entry
from contractforge.contracts.names import TableName
from contractforge.contracts.project import Project
from contractforge.contracts.subjects import quoting, uncovered
from contractforge.erasure.request import Request, Unreached
from contractforge.erasure.search import Found, Rejected
from contractforge.erasure.targets import Target
from contractforge.erasure.task_results import XCOMS, last_cleaned, steps_with_values
from contractforge.errors import PrivilegeError
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import ContractRow
from contractforge.plurals import counted
from contractforge.storage.locations import shown_path
from contractforge.subjects.matching import Matcher

_COPIES = (
    Unreached(
        "Backups", "copies of the warehouse, a bucket's earlier object versions, and exports keep what they have"
    ),
    Unreached("Workers", "task logs keep what they have, as does the temporary folder of a load killed elsewhere"),
)


def by_the_contracts(entries: Sequence[Entry], kinds: Sequence[str]) -> Iterator[Unreached]:
    bundles = [entry.bundle for entry in entries if entry.bundle]
    written = {bundle.target for bundle in bundles}
    reached = [each for each in bundles if set(kinds) & each.ingestion.subject_columns.keys()]
    for bundle in reached:
        yield from _sources(bundle, written)
        yield from _kept_in_the_evidence(bundle, kinds)
    for kind in kinds:
        for each in uncovered(bundles, kind):
            if each.is_derived or not each.bundle.ingestion.disclaims(kind):
                why = f"it {each.cause}, and names no {kind}"
                if each.is_computed_again:
                    why += ". Its next run computes it again; its earlier versions stay until they are vacuumed"
                elif each.is_derived:
                    why += ". It keeps what it made of their rows until a full refresh"
                yield Unreached(str(each.bundle.target), why, is_table=True)
    for bundle in quoting(bundles, kinds):
        if all(bundle.evidence_home != each.evidence_home for each in reached):
            why = f"they may show rows of {', '.join(map(str, bundle.rule_tables))}, and are in other control tables"
            yield Unreached(f"The rules' messages of {bundle.stem}", why)
    for entry in (entry for entry in entries if entry.bundle is None):
        yield Unreached(str(entry.target or entry.stem), "its contract is invalid", is_table=True)
    yield from _COPIES


def in_other_environments(project: Project) -> Iterator[Unreached]:
    if others := [name for name in project.settings.environments if name != project.env_key]:
        why = "unless they share these tables, erase there too. A run with --defer copies rows between environments"
        yield Unreached(f"Other environments ({', '.join(others)})", why)


def _sources(bundle: Bundle, written: set[TableName]) -> Iterator[Unreached]:
    source, why = bundle.ingestion.source, "erase them there too. Loads leave their rows out"
    for table in (table for table in bundle.reads if table not in written):
        yield Unreached(str(table), f"it is a source, which no bundle here loads: {why}", is_table=True)
    if not bundle.reads:
        place = shown_path(source.path or "") or source.table or source.name
        yield Unreached(f"The source of {bundle.stem} ({', '.join(filter(None, [source.kind, place]))})", why)


def _kept_in_the_evidence(bundle: Bundle, kinds: Sequence[str]) -> Iterator[Unreached]:
    ingestion = bundle.ingestion
    identifying = {name.lower() for kind in kinds for name in ingestion.subject_columns.get(kind, ())}
    if identifying & set(map(str.lower, ingestion.watermark_columns)):
        yield Unreached(f"The watermarks of {bundle.stem}", "each is an identifier, and may be theirs")
    elif names := ", ".join(ingestion.watermark_columns):
        yield Unreached(f"The watermarks of {bundle.stem}", f"each is some row's {names}, with no sign of whose")
    from_path = (mapped_name(ingestion, name).lower() for name in ingestion.source.read.path_schema.names)
    if identifying.intersection(from_path):
        yield Unreached(
            f"The paths that {bundle.stem} has loaded", "they hold identifiers, and the evidence keeps them"
        )


def in_a_table(
    target: Target, found: Found | None, rejected: Rejected | None, named: Matcher | None
) -> Iterator[Unreached]:
    """The rows of one table that the search can't attribute. `named` matches this request's people, if it has any."""
    if found and (unnamed := found.count_unnamed()):
        why = "they have no identifier, so whose they are can't be told"
        yield Unreached(f"{counted(unnamed, 'row')} of {target.name}", why)
    if rejected and rejected.unsearchable:
        why = "they lack the subject's column. `maintain --quarantine-days` removes old ones"
        yield Unreached(f"{counted(rejected.unsearchable, 'row')} in the quarantine of {target.name}", why)
    searched = filter(None, [found, rejected.found if rejected else None])
    if similar := named and sum(each.count_similar(named) for each in searched):
        why = "the identifier differs in letter case, spaces, hyphens or leading zeros. If it is theirs, name it too"
        yield Unreached(f"{counted(similar, 'row')} of {target.name}", why)
    ingestion = target.bundle.ingestion
    if found and ingestion.mode.traits.keeps_history and (others := found.count_under_their_keys(ingestion.keys)):
        why = "other versions of their rows' keys have another identifier, or none. If it was theirs, name it too"
        yield Unreached(f"{counted(others, 'row')} of {target.name}", why)


def in_airflow(targets: Sequence[Target], others: Sequence[Target]) -> Iterator[Unreached]:
    """The XComs that an erasure outside Airflow can't clean. The erasure DAG cleans `others` along with the targets."""
    tables = []
    cleaned = [last_cleaned(each.ledger, str(each.name)) for each in targets]
    own = [at for each, at in zip(targets, cleaned, strict=True) if not each.bundle.shadow]
    cleaned += [min(filter(None, own)) if all(own) else None] * len(others)
    for target, since in zip((*targets, *others), cleaned, strict=True):
        name, identifying = str(target.name), target.identifying_names
        if steps_with_values(target.ledger, name, identifying, since):
            tables.append(name)
    if tables:
        why = f"the tasks that loaded {', '.join(tables)} may keep samples and example rows"
        yield Unreached(XCOMS, f"{why}. Afterwards, run the project's erasure DAG with the action verify")


def outside_the_project(request: Request, ledger: Ledger) -> Iterator[Unreached]:
    """The tables with personal data that a removed contract or another project loaded with these control tables."""
    own = {*request.other_tables, *(str(bundle.target) for bundle in request.bundles)}
    rows = sorted(ledger.tables.read(ContractRow), key=lambda row: row.recorded_at_utc)
    for name, row in {row.target_table: row for row in rows if row.bundle and row.target_table not in own}.items():
        contract = json.loads(row.contract_json)
        has_pii = any(
            each.get("pii") is not None for each in contract.get("annotations", {}).get("columns", {}).values()
        )
        is_personal = has_pii or set(request.kinds) & set(map(str.lower, contract.get("subjects", ())))
        if is_personal and _may_exist(ledger, TableName.parse(name)):
            yield Unreached(name, f"it holds people, and its bundle {row.bundle} is not in this project", is_table=True)


def _may_exist(ledger: Ledger, name: TableName) -> bool:
    try:
        return ledger.tables.store.open(name) is not None
    except PrivilegeError:
        return True
