import pytest

from tests.sources.followed_table import Followed


@pytest.fixture
def followed(embedded, database):
    followed = Followed(embedded, database)
    yield followed
    followed.drop_slots()
