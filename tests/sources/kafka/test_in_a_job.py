"""A topic in a Databricks job, which the stand-in runs on a local Spark."""

import json

from tests.sources.kafka.contracts import ON_ONE_BROKER

pytestmark = ON_ONE_BROKER


def test_a_job_goes_on_from_the_offsets_of_the_last_one(project, stand_in, topic):
    stand_in.set_up("s")
    project.bundle("t", json.dumps(topic.source()), "mode: append")
    for value in (b"a", b"b"):
        topic.send((None, value))
        assert project.json("run")["bundles"][0]["ingest"]["rows_inserted"] == 1
    assert stand_in.rows("offset", "value", table="main.s.t") == [(0, b"a"), (1, b"b")]
