import pytest

from tests.prerequisites import require
from tests.servers import kafka


@pytest.fixture(scope="session")
def broker():
    require(kafka.is_installed(), "needs Java, openssl, the kafka extra and a broker: run make tools")
    with kafka.server() as running:
        yield running


@pytest.fixture
def topic(broker):
    return broker.new_topic()
