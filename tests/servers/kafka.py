"""A Kafka broker of the tests' own: one KRaft node on loopback, with a listener for each way to sign in."""

import base64
import json
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

USER, PASSWORD = "reader", 'p@ss "hunter2";'
KEY_PASSWORD = "key-hunter3"
QUIET = {"enable.metrics.push": False, "log_level": 0}
_JARS = Path(__file__).parents[2] / "build/tools/kafka"
_JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{_JARS}/*"]
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


def is_installed():
    return _JARS.is_dir() and shutil.which("java") and shutil.which("openssl") and find_spec("confluent_kafka")


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the broker did not get there"
        time.sleep(0.05)


def as_bytes(value):
    return json.dumps(value).encode() if isinstance(value, dict) else value


class Broker:
    def __init__(self, folder, ports):
        from confluent_kafka.admin import AdminClient

        self.folder = folder
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        self.settings = QUIET | {"bootstrap.servers": self.addresses["PLAINTEXT"]}
        self.admin = AdminClient(self.settings)

    def producer(self, **settings):
        from confluent_kafka import Producer

        return Producer(self.settings | {"linger.ms": 0, "enable.idempotence": True} | settings)

    def new_topic(self, partitions=1, name=None, **config):
        return Topic(self, name or f"t{uuid.uuid4().hex[:12]}").create(partitions, config)


class Topic:
    def __init__(self, broker, name):
        self.broker, self.name, self.partitions = broker, name, 0
        self._producer = None

    def create(self, partitions=1, config=None):
        from confluent_kafka.admin import NewTopic

        config = {"retention.ms": "-1"} | (config or {})
        self.broker.admin.create_topics([NewTopic(self.name, partitions, 1, config=config)])[self.name].result()
        return self._once_it_has(partitions)

    def grow(self, partitions):
        from confluent_kafka.admin import NewPartitions

        self.broker.admin.create_partitions([NewPartitions(self.name, partitions)])[self.name].result()
        return self._once_it_has(partitions)

    def _once_it_has(self, partitions):
        from confluent_kafka import TopicPartition
        from confluent_kafka.admin import OffsetSpec

        def have_leaders():
            found = self.broker.admin.list_topics(timeout=30).topics.get(self.name)
            if not found or len(found.partitions) != partitions:
                return False
            asked = {TopicPartition(self.name, each): OffsetSpec.latest() for each in range(partitions)}
            return not any(each.exception() for each in self.broker.admin.list_offsets(asked).values())

        wait_until(have_leaders)
        self.partitions, self._producer = partitions, None
        return self

    def delete(self):
        self.broker.admin.delete_topics([self.name])[self.name].result()
        wait_until(lambda: self.name not in self.broker.admin.list_topics(timeout=30).topics)

    def delete_before(self, offset, partition=0):
        from confluent_kafka import TopicPartition

        [done] = self.broker.admin.delete_records([TopicPartition(self.name, partition, offset)]).values()
        done.result()

    def send(self, *messages, partition=0, **details):
        """Each message is a value, or a key and a value. A dict is sent as JSON."""
        self._producer = self._producer or self.broker.producer()
        failures = []
        for message in messages:
            key, value = map(as_bytes, message if isinstance(message, tuple) else (None, message))
            self._producer.produce(
                self.name, value, key, partition, on_delivery=lambda error, _: failures.append(error), **details
            )
        assert self._producer.flush(60) == 0
        assert not any(failures), failures

    def messages(self):
        """The committed messages, as the client alone reads them: partition, offset, key and value."""
        from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

        settings = {"group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer(self.broker.settings | settings | {"fetch.wait.max.ms": 10})
        consumer.assign([TopicPartition(self.name, each, OFFSET_BEGINNING) for each in range(self.partitions)])
        found, ended = [], set()
        while len(ended) < self.partitions:
            message = consumer.poll(60)
            if message.error():
                ended.add(message.partition())
            else:
                found.append((message.partition(), message.offset(), message.key(), message.value()))
        consumer.close()
        return sorted(found)

    def source(self, listener="PLAINTEXT", **keys):
        named = {} if {"topics", "assign"} & keys.keys() else {"topic": self.name}
        return {"type": "kafka_available_now", "bootstrap_servers": self.broker.addresses[listener], **named, **keys}


def _run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def _write_certificates(folder):
    """The broker and the client each sign their own, and trust the other's. Nobody trusts `other`."""
    for stem in ("broker", "client", "other"):
        request = f"req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={stem}"
        files = f"-addext subjectAltName=IP:127.0.0.1 -keyout {stem}.key -out {stem}.crt"
        _run(folder, "openssl", *request.split(), *files.split())
        (folder / f"{stem}.pem").write_text("".join((folder / f"{stem}.{end}").read_text() for end in ("key", "crt")))
    export = f"pkcs12 -export -in client.crt -inkey client.key -out client.p12 -passout pass:{KEY_PASSWORD}"
    _run(folder, "openssl", *export.split())


def _properties(ports):
    listeners = {name: f"{name}://127.0.0.1:{port}" for name, port in ports.items()}
    password = json.dumps(PASSWORD).replace("\\", "\\\\")
    plain = f"org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}={password};"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{ports['CONTROLLER']}",
        "controller.listener.names": "CONTROLLER",
        "listeners": ",".join(listeners.values()),
        "advertised.listeners": ",".join(listeners[name] for name in _PROTOCOLS),
        "listener.security.protocol.map": ",".join(["CONTROLLER:PLAINTEXT", *(f"{n}:{n}" for n in _PROTOCOLS)]),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        **{f"listener.name.{name}.plain.sasl.jaas.config": plain for name in ("sasl_plaintext", "sasl_ssl")},
        **{f"listener.name.{name}.scram-sha-512.sasl.jaas.config": scram for name in ("sasl_plaintext", "sasl_ssl")},
        "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "client.crt",
        "listener.name.ssl.ssl.client.auth": "required",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:CN=client",
        "log.dirs": "data",
        "log.index.size.max.bytes": 1 << 20,
        "log.cleaner.backoff.ms": 200,
        "log.cleaner.dedupe.buffer.size": 4 << 20,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
    }


def _free_ports(names):
    with ExitStack() as held:
        return {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}


@contextmanager
def server():
    """Only `USER` is subject to ACLs, and has none at first."""
    with tempfile.TemporaryDirectory() as name:
        folder, ports = Path(name), _free_ports([*_PROTOCOLS, "CONTROLLER"])
        _write_certificates(folder)
        (folder / "properties").write_text("".join(f"{key}={value}\n" for key, value in _properties(ports).items()))
        cluster = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        _run(folder, *_JAVA, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", "properties")
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen([*_JAVA, "kafka.Kafka", "properties"], cwd=folder, stdout=log, stderr=log) as process,
        ):

            def is_listening():
                assert process.poll() is None, (folder / "log").read_text()
                with socket.socket() as probe:
                    return probe.connect_ex(("127.0.0.1", ports["SASL_SSL"])) == 0

            try:
                wait_until(is_listening, 180)
                yield _with_scram_user(Broker(folder, ports))
            finally:
                process.kill()


def _with_scram_user(broker):
    from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        user = UserScramCredentialUpsertion(USER, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
        broker.admin.alter_user_scram_credentials([user], request_timeout=120)[USER].result()
    return broker
