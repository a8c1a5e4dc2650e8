"""All that the pages read of Airflow's database."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from sqlalchemy import and_, func, or_, select
from sqlalchemy.orm import Session

from contractforge_provider.reports import HEADLINE, TAG, BrokenProject, Card, Headline, Report, Stored, key_of

S = TypeVar("S", bound=Stored)
_MAX_IN_LIST = 4000
_docs_cache: dict[str, tuple[object, list[Card | BrokenProject]]] = {}
"""DAG id to the serialized DAG's update time and its cards. A serialized DAG may be megabytes, so it is cached."""


class Contract(NamedTuple):
    dag_id: str
    is_paused: bool
    card: Card

    @property
    def group(self) -> str:
        return self.card.tasks["validate"].removesuffix(".validate")

    @property
    def key(self) -> tuple[str, str]:
        return self.dag_id, self.group


class Slot(NamedTuple):
    """Identifies one XCom of a task, across runs."""

    dag_id: str
    task_id: str
    key: str


@dataclass(frozen=True)
class Found(Generic[S]):
    slot: Slot
    run_id: str
    map_index: int
    value: S


class Instance(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    state: str | None
    operator: str | None
    start_date: datetime | None
    end_date: datetime | None
    updated_at: datetime | None

    @property
    def at(self) -> datetime:
        """When the task reached its state. A cleared task keeps its last try's dates until it starts again."""
        own = {"success": self.end_date, "failed": self.end_date, "up_for_retry": self.end_date}
        started = self.start_date if self.state in ("running", "deferred", "awaiting_input") else None
        return own.get(self.state or "") or started or self.updated_at or _LONG_AGO


_LONG_AGO = datetime.fromisoformat("2000-01-01T00:00Z")


class Try(NamedTuple):
    """A task instance, with its headline for one bundle if it has left any."""

    task: Instance
    stem: str | None
    headline: Headline | None


def _chunks(items: Iterable[Any]) -> Iterator[list[Any]]:
    listed = sorted(items)
    return (listed[start : start + _MAX_IN_LIST] for start in range(0, len(listed), _MAX_IN_LIST))


def _docs_in(serialized: SerializedDagModel) -> list[Card | BrokenProject]:
    texts = (task.get("__var", task).get("doc_json") for task in (serialized.data or {})["dag"]["tasks"])
    found = (Card.parsed(text) or BrokenProject.parsed(text) for text in texts if text)
    return [each for each in found if isinstance(each, BrokenProject) or (each and "validate" in each.tasks)]


def _was_attempted() -> Any:
    """A SQL condition for the task instances that count.

    A step that never ran or was left out doesn't, but a validate task whose upstream failed does.
    """
    state, is_first = func.coalesce(TaskInstance.state, ""), TaskInstance.operator == "ContractValidateOperator"
    was_cut_off = and_(TaskInstance.try_number > 0, ~is_first)  # a run's timeout sets a running task to skipped
    return and_(
        TaskInstance.start_date.is_not(None),
        state != "removed",
        or_(state != "skipped", was_cut_off),
        or_(state != "upstream_failed", is_first),
    )


def _joins_xcom(last: Any) -> Any:
    """A join condition that forces the key's index.

    With the DAG id's index, SQLite would scan that DAG's XComs per row.
    """
    x = XComModel
    return and_(x.key == last.c.key, x.dag_id.concat("") == last.c.dag_id, x.timestamp == last.c.at)


class Database:
    """Every query leaves out the DAGs that the user may not read."""

    def __init__(self, session: Session, may_read: Callable[[str], bool]) -> None:
        self._session = session
        self.may_read = cache(may_read)
        self._tagged = cache(self._tagged_dags)

    def _rows(self, query: Any) -> Any:
        return self._session.connection().execute(query).all()  # bypasses the ORM, which takes twice as long

    def _tagged_dags(self, dag_id: str | None) -> dict[str, bool]:
        """DAG id to whether it is paused. Also loads these DAGs' cards into `_docs_cache`."""
        tagged = select(DagModel.dag_id, DagModel.is_paused).join(DagTag).where(DagTag.name == TAG, ~DagModel.is_stale)
        tagged = tagged.where(DagModel.dag_id == dag_id) if dag_id else tagged
        paused = {name: is_paused for name, is_paused in self._rows(tagged) if self.may_read(name)}
        for names in _chunks(paused):
            model = SerializedDagModel
            newest = select(model.dag_id, func.max(model.last_updated)).where(model.dag_id.in_(names))
            stamps = dict(map(tuple, self._rows(newest.group_by(model.dag_id))))
            if changed := [name for name, stamp in stamps.items() if _docs_cache.get(name, (None,))[0] != stamp]:
                for each in model.get_latest_serialized_dags(dag_ids=changed, session=self._session):
                    _docs_cache[each.dag_id] = stamps[each.dag_id], _docs_in(each)
        return {name: is_paused for name, is_paused in paused.items() if name in _docs_cache}

    def contracts(self, dag_id: str | None = None) -> list[Contract]:
        dags = self._tagged(dag_id)
        return [
            Contract(name, dags[name], doc) for name in dags for doc in _docs_cache[name][1] if isinstance(doc, Card)
        ]

    def broken_projects(self) -> list[tuple[str, str]]:
        """The DAG id and the error of each project that can't be loaded."""
        docs = ((name, doc) for name in self._tagged(None) for doc in _docs_cache[name][1])
        return [(name, doc.problem) for name, doc in docs if isinstance(doc, BrokenProject)]

    # Task instances, with their headlines

    def _tries(self, narrowed: Callable[[Any], Any]) -> list[Try]:
        task, x, prefix = TaskInstance, XComModel, key_of(HEADLINE, "")
        own = [getattr(x, name) == getattr(task, name) for name in ("dag_id", "task_id", "run_id", "map_index")]
        query = select(*(getattr(task, name) for name in Instance._fields), x.key, x.value).select_from(task)
        query = query.outerjoin(x, and_(*own, func.substr(x.key, 1, len(prefix)) == prefix))
        return [
            Try(Instance(*columns), key and key.removeprefix(prefix), Headline.parsed(value))
            for *columns, key, value in self._rows(narrowed(query))
            if self.may_read(columns[0])
        ]

    def tries_in(self, runs: Iterable[tuple[str, str]], task_ids: Collection[str] = ()) -> list[Try]:
        """The task instances of these DAG runs, limited to `task_ids` if any are given."""
        some = [TaskInstance.task_id.in_(task_ids)] if task_ids else []
        return [
            each
            for dag_id, run_id in runs
            for each in self._tries(
                lambda rows: rows.where(TaskInstance.dag_id == dag_id, TaskInstance.run_id == run_id, *some)  # noqa: B023
            )
        ]

    def recent_tries(self, dag_id: str, task_id: str, most: int) -> list[Try]:
        """The task's latest `most` attempts, oldest first."""
        own = TaskInstance.dag_id == dag_id, TaskInstance.task_id == task_id, _was_attempted()
        found = self._tries(lambda rows: rows.where(*own).order_by(TaskInstance.start_date.desc()).limit(most))
        return sorted(found, key=lambda each: each.task.at)

    def latest_tries(self, tasks: Collection[tuple[str, str]]) -> dict[tuple[str, str], Try]:
        """By DAG id and task id, the last attempt in any run.

        A DAG may have millions of task instances. Those since its last run started are all in runs that hadn't ended
        by then, so the others are searched only for the tasks that haven't run since.
        """
        found: dict[tuple[str, str], Try] = {}

        def take(tries: Iterable[Try]) -> None:
            for each in sorted(tries, key=lambda each: each.task.at):
                before = found.get(place := (each.task.dag_id, each.task.task_id))
                # Of a mapped task's instances in one run, a failed one counts.
                if not (before and before.task.run_id == each.task.run_id and before.task.state == "failed"):
                    found[place] = each

        few = [TaskInstance.task_id.in_({task_id for _, task_id in tasks})] if len(tasks) < _MAX_IN_LIST // 8 else []
        for names in _chunks({dag_id for dag_id, _ in tasks}):
            starts = select(DagRun.dag_id, func.max(DagRun.start_date).label("at")).where(DagRun.dag_id.in_(names))
            last = starts.group_by(DagRun.dag_id).subquery()
            since = dict(map(tuple, self._rows(select(last))))
            is_recent = or_(DagRun.end_date.is_(None), DagRun.end_date >= last.c.at)
            numbers = self._rows(select(DagRun.id).join(last, last.c.dag_id == DagRun.dag_id).where(is_recent))
            for runs in _chunks(number for (number,) in numbers):
                where = DagRun.id.in_(runs), _was_attempted(), *few
                tries = self._tries(lambda rows: rows.join(TaskInstance.dag_run).where(*where))  # noqa: B023
                take(each for each in tries if each.task.at >= (since[each.task.dag_id] or _LONG_AGO))
        for part in _chunks(set(tasks) - set(found)):
            dags, ids = (set(column) for column in zip(*part, strict=True))
            place = TaskInstance.dag_id, TaskInstance.task_id
            at = func.coalesce(TaskInstance.end_date, TaskInstance.start_date)
            began = select(*place, func.max(at).label("at"))
            last = began.where(place[0].in_(dags), place[1].in_(ids), _was_attempted()).group_by(*place).subquery()
            same = and_(place[0] == last.c.dag_id, place[1] == last.c.task_id, at == last.c.at)
            its_run = select(*place, TaskInstance.run_id).join(last, same).subquery()
            in_run = and_(
                place[0] == its_run.c.dag_id, place[1] == its_run.c.task_id, TaskInstance.run_id == its_run.c.run_id
            )
            tries = self._tries(lambda rows: rows.join(its_run, in_run).where(_was_attempted()))  # noqa: B023
            take([each for each in tries if (each.task.dag_id, each.task.task_id) not in found])
        return found

    def current_access_runs(self, dag_ids: Collection[str]) -> list[tuple[str, str]]:
        """The runs of these access DAGs that haven't ended, or that hold a task's latest headline for some bundle."""
        x, runs = XComModel, set()
        for names in _chunks(filter(self.may_read, dag_ids)):
            is_headline = x.key.concat("").startswith(key_of(HEADLINE, ""), autoescape=True)
            slot = x.dag_id, x.task_id, x.key
            newest = select(*slot, func.max(x.timestamp).label("at")).where(x.dag_id.in_(names), is_headline)
            last = newest.group_by(*slot).subquery()
            same = _joins_xcom(last)
            runs |= set(map(tuple, self._rows(select(x.dag_id, x.run_id).join(last, same).distinct())))
            going = select(DagRun.dag_id, DagRun.run_id).where(DagRun.dag_id.in_(names), DagRun.end_date.is_(None))
            runs |= set(map(tuple, self._rows(going)))
        return sorted(runs)

    # Other XComs

    def _xcoms(self, kind: type[S], narrowed: Callable[[Any], Any]) -> list[Found[S]]:
        x = XComModel
        rows = self._rows(narrowed(select(x.dag_id, x.task_id, x.key, x.run_id, x.map_index, x.value)))
        return [
            Found(Slot(row.dag_id, row.task_id, row.key), row.run_id, row.map_index, value)
            for row in rows
            if self.may_read(row.dag_id) and (value := kind.parsed(row.value))
        ]

    def newest(self, kind: type[S], keys: Collection[str], dag_ids: Collection[str]) -> list[Found[S]]:
        """For each of these keys, the value that each task of these DAGs wrote last."""
        x, found = XComModel, []
        for part in _chunks(set(keys)):
            written = select(x.key, x.dag_id, func.max(x.timestamp).label("at")).where(x.key.in_(part))
            last = written.group_by(x.key, x.dag_id, x.task_id).subquery()
            same = _joins_xcom(last)
            found += self._xcoms(kind, lambda rows: rows.join(last, same))  # noqa: B023
        return [each for each in found if each.slot.dag_id in dag_ids]

    def history(self, kind: type[S], slot: Slot, most: int) -> list[Found[S]]:
        """One task's latest `most` values under a key, newest first."""
        x = XComModel
        mine = and_(x.dag_id == slot.dag_id, x.task_id == slot.task_id, x.key == slot.key)
        return self._xcoms(kind, lambda rows: rows.where(mine).order_by(x.timestamp.desc()).limit(most))

    def reports(self, slot: Slot, most: int) -> list[Found[Report]]:
        """The latest reports, newest first by task start.

        An erasure rewrites old reports, so XCom timestamps won't do.
        """
        x, task = XComModel, TaskInstance
        own = and_(*(getattr(x, name) == getattr(task, name) for name in ("dag_id", "task_id", "run_id", "map_index")))
        mine = x.dag_id == slot.dag_id, x.task_id == slot.task_id, x.key == slot.key, task.start_date.is_not(None)
        return self._xcoms(
            Report, lambda rows: rows.join(task, own).where(*mine).order_by(task.start_date.desc()).limit(most)
        )

    def of_run(self, kind: type[S], dag_id: str, run_id: str, keys: Collection[str]) -> list[Found[S]]:
        x, run = XComModel, select(DagRun.id).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id)
        return self._xcoms(kind, lambda rows: rows.where(x.dag_run_id == run.scalar_subquery(), x.key.in_(keys)))
