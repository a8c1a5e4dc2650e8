import os
import shutil
from importlib.util import find_spec

import pytest

from tests.prerequisites import require
from tests.projects import Lab, Project
from tests.servers import http, postgres, s3


def pytest_configure():
    for name in [name for name in os.environ if name.startswith(("CONTRACTFORGE_", "AIRFLOW", "AWS_", "PG"))]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share the Spark session go to one worker, first, so that one JVM serves them all."""
    for item in items:
        if item.get_closest_marker("spark") and not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.xdist_group("spark"))
    items.sort(key=lambda item: item.get_closest_marker("xdist_group") is None)


@pytest.fixture(scope="session")
def java():
    require(find_spec("pyspark") and shutil.which("java"), "needs Java 17+ and the spark extra")


@pytest.fixture(scope="session")
def spark(java, tmp_path_factory):
    from contractforge.contracts.sources import Source
    from contractforge.engines.spark.launch import packages_for, start_session
    from contractforge.settings import Settings

    options = {
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark-catalog")),
        "spark.driver.memory": "3g",
        # On a few rows, planning and compiling take all the time.
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=512m -XX:+UseSerialGC",
    }
    sources = [Source(type="postgres"), Source(type="avro"), Source(type="csv", path="s3://any/file")]
    return start_session(Settings(spark_master="local[1]", spark_conf=options), packages_for(None, sources))


@pytest.fixture(scope="session")
def postgres_server():
    require(postgres.programs() and shutil.which("openssl"), "needs PostgreSQL's server programs, and openssl")
    with postgres.server() as server:
        yield server


@pytest.fixture
def database(postgres_server, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_PASSWORD", postgres.PASSWORD)
    return postgres_server.new_database()


@pytest.fixture(scope="session")
def s3_server():
    with s3.server() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_server, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_S3_KEY", s3.SECRET_KEY)
    return s3.Bucket(s3_server)


@pytest.fixture
def api():
    with http.server() as server:
        yield server


@pytest.fixture(params=["embedded", pytest.param("spark", marks=pytest.mark.spark)])
def lab(request, tmp_path, monkeypatch):
    """A warehouse on each engine."""
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path, request.getfixturevalue("spark") if request.param == "spark" else None)


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Lab(tmp_path)


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "shop"
    root.mkdir()
    monkeypatch.chdir(root)
    return Project(root)
