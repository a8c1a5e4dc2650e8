"""From a draft to a bundle, or to every error that can be found in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import ValidationError

from contractforge.contracts.access import Access, access_errors, access_warnings, with_policy_at_root
from contractforge.contracts.annotations import Annotations
from contractforge.contracts.assembly import Draft
from contractforge.contracts.bundle import SIBLINGS, Bundle
from contractforge.contracts.consumers import Consumers, consumer_errors
from contractforge.contracts.documents import without
from contractforge.contracts.execution import in_zone
from contractforge.contracts.fields import Finding, Model, findings_of
from contractforge.contracts.for_each import for_each_of
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.ingestion_checks import ingestion_errors, ingestion_warnings
from contractforge.contracts.operations import Operations
from contractforge.contracts.project import SECTIONS, Project
from contractforge.contracts.project_file import Environment
from contractforge.contracts.refresh_checks import slicing_of
from contractforge.contracts.table_refs import TableRefs, layer_and_target
from contractforge.contracts.unread_keys import unread_in_environment, unread_in_ingestion
from contractforge.errors import ContractError, SqlError

M = TypeVar("M", bound=Model)
_VALID_DEFAULTS = {"source": "unknown", "target": {"table": "unknown"}}
_MODE_DEPENDS_ON = {"mode", "merge_keys", "hash_keys", "source", "execution"}


class _Validation:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft

    def report(self, findings: Iterable[Finding], *section: str) -> None:
        self.draft.errors += self.draft.locator.problems(findings, *section)

    def warn(self, findings: Iterable[Finding], *section: str) -> None:
        self.draft.warnings += self.draft.locator.problems(findings, *section)

    def ingestion(self) -> Ingestion | None:
        if "ingestion" in self.draft.unreadable:
            return None
        data = without(self.draft.data, *SECTIONS[1:])
        try:
            ingestion = Ingestion.model_validate(data)
        except ValidationError as error:
            findings = findings_of(error)
            self.report(found for found in findings if found[0][0] not in self.draft.unreadable)
            self._check_valid_keys(data, {str(path[0]) for path, _ in findings})
            return None
        self.report(ingestion_errors(ingestion))
        return ingestion

    def _check_valid_keys(self, data: Mapping[str, Any], faulty: set[str]) -> None:
        """Run the cross-key checks on the keys that are valid, so that one pass shows all errors."""
        rest = Ingestion.model_validate(_VALID_DEFAULTS | without(data, *faulty))
        skipped = faulty | ({"mode", "hash_strategy"} if faulty & _MODE_DEPENDS_ON else set())
        self.report(found for found in ingestion_errors(rest) if found[0][0] not in skipped)

    def section(self, name: str, model: type[M]) -> M | None:
        block = self.draft.data.get(name)
        if block is None:
            return None
        if isinstance(block, Mapping):
            self._check_target(name, block.get("target"))
            block = without(block, "target")
        try:
            return model.model_validate(block)
        except ValidationError as error:
            self.report(findings_of(error), name)
            return None

    def _check_target(self, section: str, stated: Any) -> None:
        if stated is None or not (found := layer_and_target(self.draft.data)):
            return
        own = dict(zip(("catalog", "schema", "table"), found[1].parts, strict=True))
        dotted = dict(zip(reversed(own), str(stated).split(".")[::-1], strict=False))
        parts = stated if isinstance(stated, Mapping) else dotted
        if any(str(value).lower() != own.get(key) for key, value in parts.items() if key != "catalog_type"):
            self.report([(["target"], f"disagrees with the ingestion's target, {found[1]}")], section)

    def access(self) -> Access | None:
        if isinstance(block := self.draft.data.get("access"), Mapping):
            at_root, findings = with_policy_at_root(block)
            self.report(findings, "access")
            self.draft.data["access"] = at_root
        if access := self.section("access", Access):
            self.report(access_errors(access), "access")
            self.warn(access_warnings(access), "access")
        return access

    def environment(self, project: Project) -> Environment | None:
        own = self.section("environment", Environment)
        if own and project.chosen_env is not None:
            self.warn([([], "not used: another environment was chosen for this run")], "environment")
            return project.environment
        if own and own.warehouse:
            message = "a run has one warehouse, so name it in an environment file that project.yaml lists"
            self.report([(["warehouse"], message)], "environment")
        if own:
            self.warn(unread_in_environment(self.draft.data["environment"]), "environment")
        return own or project.environment

    def with_tables_resolved(self, bundle: Bundle, refs: TableRefs) -> Bundle:
        try:
            source, fallbacks = refs.resolved_source(bundle)
            ingestion = bundle.ingestion.model_copy(update={"source": source})
            bundle = replace(bundle, ingestion=ingestion, warnings=(*bundle.warnings, *bundle.problems(fallbacks)))
            _ = bundle.reads
        except (SqlError, ValueError) as error:
            source = bundle.ingestion.source
            keys = ["for_each", "table"] if for_each_of(source) else ["query" if source.query else "ref"]
            self.report([(["source", *keys], str(error))])
        return bundle

    def with_rules_resolved(self, bundle: Bundle, refs: TableRefs) -> Bundle:
        if not (bundle.ingestion.quality_rules.references or bundle.ingestion.quality_rules.queries):
            return bundle
        key = "references" if bundle.ingestion.quality_rules.references else "queries"
        try:
            rules, guesses = refs.resolved_rules(bundle)
            ingestion, key = bundle.ingestion.model_copy(update={"quality_rules": rules}), "queries"
            bundle = replace(bundle, ingestion=ingestion, warnings=(*bundle.warnings, *bundle.problems(guesses)))
            _ = bundle.consults
        except (SqlError, ValueError) as error:
            self.report([(["quality_rules", key], str(error))])
        return bundle

    def with_refresh_checked(self, bundle: Bundle, refs: TableRefs) -> Bundle:
        if (refresh := bundle.ingestion.refresh) is None or self.draft.errors:
            return bundle
        try:
            refresh = refresh.model_copy(update={"changed_in": refs.read_table(refresh.changed_in, bundle)})
            bundle = replace(bundle, ingestion=bundle.ingestion.model_copy(update={"refresh": refresh}))
            slicing_of(bundle)
        except ValueError as error:
            self.report([(["refresh", "changed_in"], str(error))])
        except ContractError as error:
            self.draft.errors += error.problems
        return bundle


def _pii_errors(ingestion: Ingestion, annotations: Annotations | None) -> Iterator[Finding]:
    """The keys that would store a PII column's values in the control tables."""
    pii = {name.lower() for name in annotations.pii} if annotations else set()
    if exposed := next((name for name in ingestion.watermark_columns if name.lower() in pii), None):
        yield ["watermark_columns"], f"{exposed} is PII, and the watermark is a value of it kept in the control tables"
    if ingestion.delete_when and (exposed := next((n for n in ingestion.sequence_by if n.lower() in pii), None)):
        yield ["sequence_by"], f"{exposed} is PII, and a deletion's value is kept in the control tables"


def _for_each_errors(ingestion: Ingestion) -> Iterator[Finding]:
    if for_each_of(ingestion.source) and ingestion.watermark_columns and not ingestion.mode.is_keyed:
        message = f"under a watermark, some of an item's rows come again, which {ingestion.mode} mode can't match"
        yield ["source", "for_each"], f"{message}; use upsert"


def _for_each_warnings(ingestion: Ingestion) -> Iterator[Finding]:
    if for_each_of(ingestion.source) and ingestion.execution.windowing:
        yield ["source", "for_each"], "a new item lacks the windows loaded before it, until they are reloaded"


def validated(draft: Draft, project: Project, refs: TableRefs) -> Bundle:
    draft.data = in_zone(draft.data, project.settings.schedule.timezone)
    checks = _Validation(draft)
    known_errors = len(draft.errors)
    ingestion = checks.ingestion()
    valid = ingestion if len(draft.errors) == known_errors else None
    annotations, operations = checks.section("annotations", Annotations), checks.section("operations", Operations)
    access, consumers = checks.access(), checks.section("consumers", Consumers)
    checks.report(consumer_errors(consumers) if consumers else (), "consumers")
    environment = checks.environment(project)
    if valid is None:
        raise ContractError(draft.errors)
    checks.warn(ingestion_warnings(valid))
    checks.warn(unread_in_ingestion(draft.data))
    if not draft.is_from_files:  # otherwise the command reports the project's warnings
        draft.warnings += project.unread_keys
    checks.report(_pii_errors(valid, annotations))
    checks.report(_for_each_errors(valid))
    checks.warn(_for_each_warnings(valid))
    bundle = Bundle(
        draft.stem,
        draft.root,
        valid,
        annotations,
        operations,
        access,
        consumers,
        environment or Environment(),
        warnings=tuple(draft.warnings),
        unchosen_environments=() if environment else tuple(project.settings.environments),
        locator=draft.locator,
        project=project.name if draft.is_from_files else None,
    )
    bundle = checks.with_refresh_checked(checks.with_tables_resolved(bundle, refs), refs)
    bundle = checks.with_rules_resolved(bundle, refs)
    if valid.source.read.changes and not draft.errors and bundle.target in bundle.reads:
        checks.report([(["source", "read", "changes"], "the source is the bundle's own target, which it can't follow")])
    if bundle.target.parts[:2] == bundle.evidence_home and bundle.target.table.startswith("ctrl_ingestion_"):
        checks.report([(["target", "table"], "names a control table, which no contract may write to")])
    if draft.errors:
        raise ContractError(draft.errors)
    return bundle


def intact_parts(draft: Draft, project: Project, refs: TableRefs) -> tuple[Bundle, frozenset[str]]:
    """The valid parts of an invalid bundle, which is never run, and the names of the parts that can't be read."""
    checks = _Validation(replace(draft, errors=[], warnings=[]))
    sections: dict[str, Any] = {
        name: None if name in draft.unreadable else checks.section(name, model) for name, model in SIBLINGS.items()
    }
    unreadable = draft.unreadable | {name for name in SIBLINGS if sections[name] is None and draft.data.get(name)}
    valid: dict[str, Any] = dict(_VALID_DEFAULTS)
    for key in ("source", "target", "layer", "description", "owner"):
        try:
            tried = Ingestion.model_validate(valid | {key: draft.data[key]})
        except (ValidationError, KeyError):
            tried = None
        # A source that is refused may hold a password in the clear.
        if tried and not (key == "source" and any(path[0] == key for path, _ in ingestion_errors(tried))):
            valid[key] = draft.data[key]
        else:
            unreadable |= {key} & _VALID_DEFAULTS.keys()
    sections["environment"] = checks.environment(project) or Environment()
    bundle = Bundle(draft.stem, draft.root, Ingestion.model_validate(valid), **sections, locator=draft.locator)
    known_errors = len(checks.draft.errors)
    bundle = checks.with_tables_resolved(bundle, refs)
    return bundle, frozenset(unreadable | ({"source"} if len(checks.draft.errors) > known_errors else set()))
