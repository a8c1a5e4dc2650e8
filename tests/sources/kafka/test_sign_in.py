import json
import socket

import pytest

from contractforge.errors import SourceRefusedError, SourceUnavailableError
from tests.servers.kafka import KEY_PASSWORD, PASSWORD, USER, wait_until
from tests.sources.kafka.contracts import ON_ONE_BROKER

pytestmark = ON_ONE_BROKER
MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"
JAAS = f'kafkashaded.{MODULE} required username="{USER}" password="{{{{ secret:kafka/password }}}}";'
PLAIN = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.jaas.config": JAAS}
SCRAM = {"security.protocol": "SASL_SSL", "sasl.mechanism": "SCRAM-SHA-512"}
TRUST = {"ssl.truststore.location": "broker.crt", "ssl.truststore.type": "PEM"}
AUTH = {"auth": {"type": "basic", "username": USER, "password": "{{ secret:kafka/password }}"}}
TLS = {"security.protocol": "SSL", **TRUST}
WAYS = {
    "a secret inside the JAAS text": PLAIN,
    "the JAAS text as a secret": SCRAM | TRUST | {"sasl.jaas.config": "{{ secret:kafka/jaas }}"},
    "SCRAM-SHA-256": PLAIN | {"sasl.mechanism": "SCRAM-SHA-256", "sasl.jaas.config": "{{ secret:kafka/jaas }}"},
    "PKCS12": TLS | {"ssl.keystore.location": "client.p12", "ssl.keystore.password": "{{ secret:kafka/store }}"},
    "a PEM file": TLS | {"ssl.keystore.location": "client.pem"},
    "PEM texts": {
        "security.protocol": "SSL",
        "ssl.truststore.certificates": "{{ secret:kafka/authority }}",
        "ssl.keystore.certificate.chain": "{{ secret:kafka/chain }}",
        "ssl.keystore.key": "{{ secret:kafka/key }}",
    },
}


@pytest.fixture(autouse=True)
def secrets(broker, monkeypatch):
    files = {"AUTHORITY": "broker.crt", "CHAIN": "client.crt", "KEY": "client.key"}
    values = {name: (broker.folder / file).read_text() for name, file in files.items()}
    values |= {"PASSWORD": PASSWORD, "STORE": KEY_PASSWORD}
    values["JAAS"] = f"x.ScramLoginModule required\n username='{USER}'\n password={json.dumps(PASSWORD)};"
    for name, value in values.items():
        monkeypatch.setenv(f"CONTRACTFORGE_SECRET_KAFKA_{name}", value)


def allow(topic, operation="READ"):
    from confluent_kafka import admin

    rule = ("TOPIC", topic.name, "LITERAL", f"User:{USER}", "*", operation, "ALLOW")
    [done] = topic.broker.admin.create_acls([admin.AclBinding(*rule)]).values()
    done.result()
    wait_until(lambda: topic.broker.admin.describe_acls(admin.AclBindingFilter(*rule)).result())
    topic.send(b"a")
    return topic


def signed(topic, options, **keys):
    paths = {key: str(topic.broker.folder / value) for key, value in options.items() if key.endswith("location")}
    written = {f"kafka.{key}": value for key, value in (options | paths).items()}
    return topic.source(options["security.protocol"], options=written, **keys)


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_sign_in_needs_only_read_on_the_topic(embedded, topic, way):
    result = embedded.load(signed(allow(topic), WAYS[way]), mode="append")
    assert (result["rows_inserted"], result["warnings"]) == (1, [])
    assert "hunter" not in embedded.all_evidence_but_quarantine()


def test_auth_and_an_airflow_connection_sign_in(embedded, broker, topic, monkeypatch):
    assert embedded.load(signed(allow(topic), SCRAM | TRUST, **AUTH), mode="append")["rows_inserted"] == 1
    extra = SCRAM | {"bootstrap.servers": broker.addresses["SASL_SSL"], "group.id": "theirs", "sasl.username": USER}
    extra |= {"sasl.password": PASSWORD, "ssl.ca.location": str(broker.folder / "broker.crt")}
    monkeypatch.setenv("AIRFLOW_CONN_EVENTS", json.dumps({"conn_type": "kafka", "extra": extra}))
    topic.send(b"b")
    source = {"type": "kafka_available_now", "conn_id": "events", "topic": topic.name}
    assert embedded.load(source, mode="append")["rows_inserted"] == 1
    assert "hunter" not in embedded.all_evidence_but_quarantine()


def test_refusals_are_terminal_and_say_why(embedded, topic, monkeypatch):
    def refused(options, message):
        assert isinstance(embedded.refuses(signed(topic, options), message, mode="append"), SourceRefusedError)

    refused(PLAIN, "needs the ACL Read")
    allow(topic, "DESCRIBE")
    refused(PLAIN, "needs the ACL Read")
    refused(TLS | {"ssl.truststore.location": "other.crt"}, "is not trusted")
    refused(TLS, "wants a client certificate")
    monkeypatch.setenv("CONTRACTFORGE_SECRET_KAFKA_PASSWORD", "hunter9")
    refused(PLAIN, "refused the sign-in")
    monkeypatch.setenv("CONTRACTFORGE_SECRET_KAFKA_JAAS", "password=hunter9")
    embedded.refuses(signed(topic, WAYS["the JAAS text as a secret"]), "jaas.config: write it as", mode="append")
    assert "hunter" not in embedded.all_evidence_but_quarantine()


def test_a_silent_broker_is_a_transient_failure(embedded, topic):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        source = topic.source(bootstrap_servers=f"127.0.0.1:{silent.getsockname()[1]}", limits={"timeout_seconds": 0.3})
        assert isinstance(embedded.refuses(source, "gave no answer in 0.3 s", mode="append"), SourceUnavailableError)


def test_doctor_tries_to_read(project, broker, topic):
    project.bundle("a", json.dumps(signed(allow(topic), PLAIN)), "mode: append")
    project.bundle("b", json.dumps(signed(allow(broker.new_topic(), "DESCRIBE"), PLAIN)), "mode: append")
    output = " ".join(project.cli("doctor", status=1).output.split())
    assert f"Kafka has {topic.name}, with 1 offset in 1 partition" in output
    assert "needs the ACL Read" in output
    project.cli("run", "a")
    topic.send(b"b", b"c")
    assert "; 2 not loaded yet" in " ".join(project.cli("doctor", status=1).output.split())
    topic.delete_before(2)
    assert "no longer has the offsets 1 to 1" in " ".join(project.cli("doctor", status=1).output.split())
