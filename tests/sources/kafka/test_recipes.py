from decimal import Decimal

from tests.sources.kafka.contracts import ON_ONE_BROKER, event
from tests.test_docs import blocks

pytestmark = ON_ONE_BROKER


def recipe(project, broker, number):
    project.write("project.yaml", "name: shop\n")
    text = blocks("docs/kafka.md", "yaml")[number].replace("kafka.example.org:9092", broker.addresses["PLAINTEXT"])
    return project.write("recipe.ingestion.yaml", text)


def test_a_topic_into_bronze(project, broker):
    broker.new_topic(name="clicks").send({"page": "/", "ms": 3}, b"{")
    project.cli("run", recipe(project, broker, 0))
    assert project.rows("click", table="main.web.clicks") == [({"page": "/", "ms": 3},)]


def test_a_compacted_topic_into_a_mirror(project, broker):
    broker.new_topic(name="prices").send((b"a", {"price": 1.1}), (b"b", {"price": 2}), (b"b", None))
    project.cli("run", recipe(project, broker, 1))
    assert project.rows("sku", "price", table="main.shop.prices") == [("a", Decimal("1.10"))]


def test_debezium_into_a_mirror(project, broker):
    broker.new_topic(name="shop.public.orders").send(event("r", {"id": 1, "v": 1}, 1), event("u", {"id": 1, "v": 2}, 2))
    project.cli("run", recipe(project, broker, 2))
    assert project.rows("id", "v", table="main.shop.orders") == [(1, 2)]
