import json
import subprocess
import sys

import pytest
import yaml

from tests.test_docs import blocks

SOURCE = {"type": "kafka_available_now", "bootstrap_servers": "127.0.0.1:1", "topic": "t"}
BOUNDED = {"type": "kafka_bounded"}
SASL = {"kafka.security.protocol": "SASL_SSL", "kafka.sasl.mechanism": "PLAIN"}
APPEND = "mode: append"


def jaas(text):
    return {"options": SASL | {"kafka.sasl.jaas.config": text}}


def validated(project, keys, extra=APPEND, status=0):
    project.bundle("t", json.dumps(SOURCE | keys), extra)
    return " ".join(project.cli("validate", status=status).output.split())


@pytest.mark.parametrize(
    ("keys", "extra", "message"),
    [
        ({"type": "kafka"}, APPEND, "use kafka_available_now"),
        ({"type": "eventhubs_bounded"}, APPEND, "through its Kafka endpoint"),
        ({"bootstrap_servers": None}, APPEND, "bootstrap_servers: a kafka_available_now source needs this key"),
        ({"topic": None}, APPEND, "needs topic, topics or assign"),
        ({"topic": "^a.*"}, APPEND, "a topic's name has only"),
        ({"options": {"subscribe": "u"}}, APPEND, "give topic or topics, not both"),
        ({"options": {"subscribePattern": "u"}}, APPEND, "subscribePattern: a pattern is not supported"),
        ({"starting_offsets": "first"}, APPEND, "write it as earliest, latest"),
        ({"starting_offsets": "latest", "options": {"startingOffsets": "earliest"}}, APPEND, "disagrees with"),
        ({"ending_timestamp": 5}, APPEND, "for a fixed range, use kafka_bounded"),
        (BOUNDED | {"starting_offsets": "latest"}, APPEND, "always empty"),
        (BOUNDED | {"max_offsets_per_run": 5}, APPEND, "would never read the rest"),
        (BOUNDED, "mode: historical\nmerge_keys: key", "would take for new versions"),
        ({}, "mode: upsert\nmerge_keys: key\ndetect_deletes: true", "a topic doesn't list the keys"),
        ({}, f"{APPEND}\nwatermark_columns: timestamp", "would drop late messages"),
        ({}, f"{APPEND}\nselect_columns: [headers]", "the source has no"),
        ({"read": {"schema": "id int"}}, APPEND, "a message's columns are fixed"),
        ({"options": {"kafka.isolation.level": "read_uncommitted"}}, APPEND, "the choices are read_committed"),
        ({"options": {"kafka.sasl.kerberos.service.name": "k"}}, APPEND, "not supported"),
        ({"options": {"kafka.ssl.truststore.location": "a.jks"}}, APPEND, "give a PEM file"),
        ({"options": {"kafka.ssl.truststore.location": "a.pem"}}, APPEND, "need SSL or SASL_SSL"),
        ({"options": {"kafka.security.protocol": "SSL", "kafka.ssl.keystore.key": "hunter2"}}, APPEND, "in the clear"),
        ({"options": SASL}, APPEND, "SASL needs a user"),
        (jaas('PlainLoginModule required username="{{ secret:a/b }}" password="hunter2";'), APPEND, "in the clear"),
        (jaas("{{ parameter:jaas }}"), APPEND, "in the clear"),
        (jaas('PlainLoginModule password="hunter2"'), APPEND, "write it as"),
        (jaas("a.Krb5LoginModule required;"), APPEND, "only PlainLoginModule and ScramLoginModule"),
        ({"conn_id": "k"}, APPEND, "the connection that conn_id names gives this"),
    ],
)
def test_what_cannot_be_honoured_is_refused(project, keys, extra, message):
    output = validated(project, keys, extra, status=(1, 2))
    assert message in output
    assert "hunter2" not in output


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"checkpoint_location": "/c"}, "checkpoint_location: has no effect"),
        ({"options": {"kafka.group.id": "g"}}, "kafka.group.id: has no effect"),
        (BOUNDED, "a second append doubles the rows"),
    ],
)
def test_what_may_surprise_draws_a_warning(project, keys, message):
    assert message in validated(project, keys)


def test_a_contract_written_for_spark_is_valid_without_a_broker(project):
    keys = yaml.safe_load(blocks("docs/kafka.md", "yaml")[3])
    keys["options"] |= {"failOnDataLoss": "true", "includeHeaders": "true", "startingOffsets": "{{ parameter:start }}"}
    keys |= {"system": "shop", "limits": {"max_offsets_per_trigger": 1000}}
    output = validated(project, keys, f"{APPEND}\ntransform: {{derive: {{n: size(headers) + offset}}}}")
    assert "warning" not in output.lower()


def test_naming_the_kind_loads_no_driver():
    code = "import sys, contractforge.sources.kafka.kinds; print({'confluent_kafka', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
