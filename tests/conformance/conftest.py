"""Each test runs on both engines. Those of writing also run on the embedded engine's second write path."""

import pytest

# Module to the marks of its runs through delta-rs. The modes cover every kind of write, so they are in the quick tier.
_OF_WRITING = {
    "test_modes": [],
    "test_replacing_and_deleting": [],
    "test_renaming_and_dropping": [],
    "test_history": [pytest.mark.slow],
    "test_increments": [pytest.mark.slow],
    "test_random_loads": [pytest.mark.slow],
    "test_reconcile_and_restore": [pytest.mark.slow],
    "test_schema_policy": [pytest.mark.slow],
}


def pytest_generate_tests(metafunc):
    if "lab" in metafunc.fixturenames:
        paths = ["embedded", pytest.param("spark", marks=pytest.mark.spark)]
        if (marks := _OF_WRITING.get(metafunc.definition.path.stem)) is not None:
            paths.append(pytest.param("delta-rs", marks=marks))
        metafunc.parametrize("lab", paths, indirect=True)


@pytest.fixture
def lab(request, embedded, monkeypatch):
    """Under `delta-rs`, every table is read and written as one with deletion vectors or column mapping is."""
    if request.param == "delta-rs":
        monkeypatch.setattr("contractforge.delta.files._is_plain_parquet", lambda table: False)
    embedded.spark = request.getfixturevalue("spark") if request.param == "spark" else None
    return embedded
