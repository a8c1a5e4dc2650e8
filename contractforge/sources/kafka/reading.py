"""One read of a Kafka source: find the ranges, fetch them, and give their rows and the new offsets."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import Ingestion
from contractforge.errors import ContractError, SourceUnavailableError, UsageError
from contractforge.plurals import counted
from contractforge.sources.kafka import client_options, plan
from contractforge.sources.kafka.bounds import EARLIEST, LATEST, Partition
from contractforge.sources.kafka.cluster import Cluster
from contractforge.sources.kafka.config import KafkaConfig
from contractforge.sources.kafka.debezium.rows import read_events
from contractforge.sources.kafka.fetching import MOST_AT_ONCE, fetch
from contractforge.sources.kafka.messages import read_messages
from contractforge.sources.kafka.plan import Extent, Losses, Ranges, Topic
from contractforge.sources.kafka.position import Position
from contractforge.sources.kafka.tombstones import Gaps
from contractforge.sources.request import Probing, Reading, SourceRows


def read_topics(source: KafkaConfig, reading: Reading) -> SourceRows:
    cluster = _connect(source, reading.bundle, reading.context, source.timeout_seconds)
    began, topics = _now(), cluster.topics(source.topic_names)
    extents = cluster.extents(plan.chosen_partitions(topics, source.assigned))
    saved = Position.of(reading.wanted.position) if reading.wanted.position else None
    remedy = source.how_to_start_over if saved else "give starting_offsets that Kafka has"
    losses = Losses(source.setting("fail_on_data_loss") is False, remedy)
    available = _available(source, cluster, topics, extents, saved, losses)
    ranges = _capped(source, cluster, available, reading)
    remembered = saved.envelope if saved else {}
    gaps = Gaps(ranges, began, partial(_caught_up_at, saved, reading))
    with closing(fetch(cluster, ranges, losses, source.setting("max_offsets_per_trigger") or MOST_AT_ONCE)) as messages:
        fetched = gaps.watching(messages)
        if source.envelope:
            found, remembered = read_events(source, fetched, ranges, reading, remembered)
        else:
            found = read_messages(fetched, ranges, reading, with_headers=bool(source.setting("include_headers")))
    if plan.size(ranges) and _ids(cluster.topics(source.topic_names)) != _ids(topics):
        raise SourceUnavailableError("a topic was deleted and made again while it was read")
    warnings = [*losses.warnings, *found.warnings, *_unread(available, ranges, extents)]
    if not saved and source.start == EARLIEST and reading.bundle.ingestion.applies_log:
        warnings += _missing_beginnings(extents)
    reached = replace(_reached(saved, topics, ranges), envelope=remembered)
    if _applies_tombstones(reading.bundle.ingestion):
        warnings += gaps.warnings(cluster, _now())
        reached = replace(reached, behind_since=gaps.behind_since(available))
    return replace(
        found,
        warnings=warnings,
        position=reached.stored() if source.keeps_position else None,
        note=f"{counted(plan.size(ranges), 'offset')} of {', '.join(topics)}",
    )


def probe_topics(source: KafkaConfig, probing: Probing) -> str:
    """Fetches one offset of each topic, since the right to describe a topic is not the right to read it."""
    cluster = _connect(source, probing.bundle, probing.context, min(source.timeout_seconds, probing.timeout_seconds))
    topics = cluster.topics(source.topic_names)
    extents = cluster.extents(plan.chosen_partitions(topics, source.assigned))
    held = {partition: range(extent.first, extent.stable) for partition, extent in extents.items()}
    samples = {partition.topic: partition for partition, each in held.items() if each}
    list(fetch(cluster, {each: held[each][-1:] for each in samples.values()}, Losses(True, ""), 1))
    found = f"Kafka has {', '.join(topics)}, with {counted(plan.size(held), 'offset')}"
    found += f" in {counted(len(held), 'partition')}"
    if not probing.position:
        return found
    losses = Losses(source.setting("fail_on_data_loss") is False, source.how_to_start_over)
    unread = _available(source, cluster, topics, extents, Position.of(probing.position), losses)
    probing.warnings.extend(losses.warnings)
    return f"{found}; {plan.size(unread):,} not loaded yet"


def _now() -> int:
    return time.time_ns() // 1_000_000


def _applies_tombstones(ingestion: Ingestion) -> bool:
    is_mirror = ingestion.applies_log or (ingestion.mode.is_keyed and bool(ingestion.delete_when))
    return is_mirror and not ingestion.reads_whole_source


def _caught_up_at(saved: Position | None, reading: Reading) -> int | None:
    """When the source was last caught up. A load without messages saves no position, so the ledger has the time."""
    if saved and saved.behind_since:
        return saved.behind_since
    last = reading.wanted.last_load_at()
    return int(last.timestamp() * 1000) if last else None


def _connect(source: KafkaConfig, bundle: Bundle, context: RunContext, timeout_seconds: float) -> Cluster:
    written = bundle.ingestion.source
    findings = [*source.value_errors(), *client_options.option_errors(client_options.with_jaas_of(written, source))]
    if findings:
        raise ContractError(bundle.problems((["source", *path], message) for path, message in findings))
    settings = client_options.client_settings(source, written, context.placeholder, bundle.root)
    if password := settings.get("sasl.password"):
        context.secrets.hide(password)
    return Cluster(source.setting("bootstrap_servers"), settings, timeout_seconds)


def _ids(topics: Mapping[str, Topic]) -> dict[str, str | None]:
    return {name: topic.id for name, topic in topics.items()}


def _available(
    source: KafkaConfig,
    cluster: Cluster,
    topics: Mapping[str, Topic],
    extents: Mapping[Partition, Extent],
    saved: Position | None,
    losses: Losses,
) -> Ranges:
    if saved:
        remade = plan.remade_topics(saved, topics)
        losses.report([f"the topic {name} was deleted and made again, or is of another cluster" for name in remade])
        starts = plan.resumed(saved, remade, extents, is_assigned=bool(source.assigned))
    else:
        starts = plan.offsets_of(source.start, "starting_offsets", extents, cluster.offsets_at)
    ends = plan.offsets_of(source.end, "ending_offsets", extents, cluster.offsets_at)
    if source.end != LATEST and source.start != EARLIEST and (past := [str(p) for p in ends if starts[p] > ends[p]]):
        raise UsageError(f"source: the range ends before it starts in {plan.some(past)}")
    return plan.readable(starts, ends, extents, topics, losses)


def _capped(source: KafkaConfig, cluster: Cluster, ranges: Ranges, reading: Reading) -> Ranges:
    if (most := source.setting("max_offsets_per_run")) is None:
        return ranges
    ingestion = reading.bundle.ingestion
    if (
        not (ingestion.mode.is_keyed or ingestion.mode.traits.only_adds_rows)
        or ingestion.reads_whole_source
        or ingestion.execution.windowing
    ):
        message = "this load needs all of the topic's messages at once; remove this key"
        raise ContractError(reading.bundle.problems([(["source", "max_offsets_per_run"], message)]))
    if ingestion.mode.is_keyed:
        return plan.oldest_first(ranges, most, cluster.offsets_at, _now())
    return plan.shared_out(ranges, most)


def _unread(available: Ranges, ranges: Ranges, extents: Mapping[Partition, Extent]) -> list[str]:
    warnings = []
    if left := plan.size(available) - plan.size(ranges):
        warnings.append(f"max_offsets_per_run leaves {counted(left, 'offset')} for the next runs")
    stuck = [
        f"{partition} has {counted(extent.end - extent.stable, 'offset')} behind an open transaction"
        for partition, extent in extents.items()
        if not ranges[partition] and ranges[partition].stop == extent.stable < extent.end
    ]
    return [*warnings, plan.some(stuck)] if stuck else warnings


def _missing_beginnings(extents: Mapping[Partition, Extent]) -> list[str]:
    cut = [plan.removed(partition, 0, extent.first) for partition, extent in extents.items() if extent.first]
    return [f"the table lacks any key whose last message is gone: {plan.some(cut)}"] if cut else []


def _reached(saved: Position | None, topics: Mapping[str, Topic], ranges: Ranges) -> Position:
    before = saved or Position({}, {})
    remade = plan.remade_topics(before, topics)
    kept = {partition: offset for partition, offset in before.offsets.items() if partition.topic not in remade}
    return Position({**before.topic_ids, **_ids(topics)}, kept | {key: each.stop for key, each in ranges.items()})
