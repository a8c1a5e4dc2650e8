"""Starting a Spark session with Delta, or connecting to one."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from contractforge.contracts.sources import Source
from contractforge.errors import UsageError
from contractforge.settings import Settings
from contractforge.storage.locations import Location, Remote, cloud_of


def delta_package() -> str:
    try:
        delta = version("delta-spark")
    except PackageNotFoundError:
        raise UsageError("the spark engine needs the spark extra: install this package with [spark]") from None
    return f"io.delta:delta-spark_{'.'.join(pyspark.__version__.split('.')[:2])}_2.13:{delta}"


def packages_for(warehouse: Location | None, sources: Iterable[Source]) -> set[str]:
    """The Maven packages that these sources need besides Delta. Other JDBC drivers and GCS's are the user's to add."""
    needs = {warehouse.cloud} if isinstance(warehouse, Remote) else set()
    own: set[str] = set()
    for source in sources:
        needs |= {source.file_format or "", cloud_of(source.path or "") or ""}
        own.update(source.spark_packages)
    bundled = next(Path(pyspark.__file__).with_name("jars").glob("hadoop-client-api-*.jar"), Path())
    hadoop = bundled.stem.rpartition("-")[2]
    packages = {
        "avro": f"org.apache.spark:spark-avro_2.13:{pyspark.__version__}",
        "s3": f"org.apache.hadoop:hadoop-aws:{hadoop}",
        "adls": f"org.apache.hadoop:hadoop-azure:{hadoop}",
    }
    return own | {packages[need] for need in needs & packages.keys()}


def _jars(listed: str) -> str:
    paths = [Path(each.strip()) for each in listed.split(",")]
    jars = [jar for path in paths for jar in (sorted(path.glob("*.jar")) if path.is_dir() else [path])]
    if not jars or not all(jar.is_file() for jar in jars):
        raise UsageError(f"spark_jars must name jar files, or folders of them; found none at {listed}")
    return ",".join(map(str, jars))


def session_options(settings: Settings, packages: Iterable[str] = ()) -> dict[str, str]:
    master, own = settings.spark_master or "local[*]", settings.spark_options
    options = {
        "spark.master": master,
        "spark.app.name": "contractforge",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.ui.showConsoleProgress": "false",
        # A failed task's log line quotes the value that it failed on.
        "spark.log.level": "OFF",
    }
    if master.startswith("local"):
        cores = str(os.cpu_count() or 1)
        options |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
        options |= dict.fromkeys(("spark.sql.shuffle.partitions", "spark.databricks.delta.snapshotPartitions"), cores)
        options["spark.ui.enabled"] = "false"
    key, needed = (
        ("spark.jars", _jars(settings.spark_jars))
        if settings.spark_jars
        else ("spark.jars.packages", ",".join([delta_package(), *sorted(packages)]))
    )
    return options | own | {key: ",".join(filter(None, [needed, own.get(key)]))}


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """The JVM inherits standard output when it starts, and keeps printing to it."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _start_jvm_with_packages(options: Mapping[str, str]) -> None:
    """Start the JVM, which downloads its packages, under the cache lock. pyspark's builder can't pass it the lock."""
    from pyspark import SparkConf, SparkContext
    from pyspark.java_gateway import launch_gateway

    from contractforge.engines.spark.jar_cache import locked_cache

    with SparkContext._lock:
        if SparkContext._gateway:
            return
        with locked_cache(options.get("spark.jars.ivy")) as cache:
            if cache.replaces_default:  # as Ivy's home, so that a folder named in spark-defaults.conf still wins
                home = shlex.quote(f"-Divy.home={cache.folder}")
                os.environ["SPARK_SUBMIT_OPTS"] = f"{home} {os.environ.get('SPARK_SUBMIT_OPTS', '')}"
            conf = SparkConf().setAll(list(options.items()))
            gateway = launch_gateway(conf, {"pass_fds": [cache.lock]})  # type: ignore[no-untyped-call]
        SparkContext._ensure_initialized(gateway=gateway)


def start_session(settings: Settings, packages: Iterable[str] = ()) -> SparkSession:
    if settings.spark_remote:
        return SparkSession.builder.remote(settings.spark_remote).config(map=dict(settings.spark_options)).getOrCreate()
    if not settings.spark_master and (active := SparkSession.getActiveSession()):
        return active
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=str(Path(home, "bin")) if home else None):
        raise UsageError("the spark engine needs Java 17 or later: install it, or set JAVA_HOME")
    options = session_options(settings, packages)
    if settings.spark_repository:
        # `spark.jars.repositories` is tried only after Maven Central, which a closed network may never answer.
        os.environ["DEFAULT_ARTIFACT_REPOSITORY"] = settings.spark_repository
    if options["spark.master"].startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    try:
        with _output_to_stderr():
            if options.get("spark.jars.packages") and os.name == "posix":
                _start_jvm_with_packages(options)
            return SparkSession.builder.config(map=dict(options)).getOrCreate()
    except PySparkException:
        raise UsageError(
            "Spark did not start; its output is above. It needs Java 17 or later, and the Delta jars: "
            "on a closed network set spark_repository or spark_jars"
        ) from None
