"""A machine's first starts of Spark, with an empty jar cache and a small Maven repository on loopback."""

import io
import os
import subprocess
import sys
import threading
import zipfile

import pytest

from contractforge.engines.spark import jar_cache
from contractforge.errors import UsageError
from tests.provider.running_airflow import eventually
from tests.servers.http import Answer

_START = """
import logging, sys, tempfile
from pathlib import Path
from contractforge.engines.spark import jar_cache, launch
from contractforge.settings import Settings

logging.basicConfig(level="INFO")
repository, ivy, tempfile.tempdir = sys.argv[1:]
launch.delta_package = lambda: "test.contractforge:small:1"
jar_cache.default_folder = lambda: Path(sys.executable, "no-folder-can-be-made-here")
options = {"spark.sql.extensions": "", "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"}
options |= {"spark.jars.ivy": ivy} if ivy else {}
spark = launch.start_session(Settings(spark_master="local[1]", spark_repository=repository, spark_conf=options))
print(spark._jvm.Thread.currentThread().getContextClassLoader().getResource("small.txt").toString())
"""
_POM = b"""<project><modelVersion>4.0.0</modelVersion>
<groupId>test.contractforge</groupId><artifactId>small</artifactId><version>1</version></project>"""
_JAR = "jars/test.contractforge_small-1.jar"


class Repository:
    def __init__(self, server, folder):
        self._server, self._folder, self.processes = server, folder, []
        self.may_send_the_jar = threading.Event()
        with zipfile.ZipFile(content := io.BytesIO(), "w") as jar:
            jar.writestr("small.txt", "small")
        self.jar = content.getvalue()
        server.answer = self._answer

    def _answer(self, request):
        if request.path.endswith("/small-1.jar"):
            if request.method == "GET":
                self.may_send_the_jar.wait()
            return self.jar
        return _POM if request.path.endswith("/small-1.pom") else Answer(status=404)

    @property
    def downloads(self):
        return sum(each.method == "GET" and each.path.endswith("/small-1.jar") for each in self._server.requests)

    def start_spark(self, name, ivy=""):
        with (self._folder / name).open("w") as log:
            command = [sys.executable, "-c", _START, self._server.url, str(ivy), str(self._folder)]
            self.processes.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True))
        return self.processes[-1]


@pytest.fixture
def repository(java, api, tmp_path):
    yield (made := Repository(api, tmp_path))
    made.may_send_the_jar.set()
    for process in made.processes:
        process.kill()
        process.wait()
        process.stdout.close()


@pytest.mark.slow
@pytest.mark.spark
def test_a_start_waits_for_the_download_of_another_even_of_one_whose_python_was_killed(repository, tmp_path):
    first = repository.start_spark("first.log", tmp_path / "ivy")
    eventually(lambda: repository.downloads)
    first.kill()
    first.wait()

    second = repository.start_spark("second.log", tmp_path / "ivy")
    eventually(lambda: "Waiting for another" in (tmp_path / "second.log").read_text() or repository.downloads > 1)
    repository.may_send_the_jar.set()
    assert str(tmp_path / "ivy" / _JAR) in second.communicate()[0], (tmp_path / "second.log").read_text()
    assert repository.downloads == 1


@pytest.mark.slow
@pytest.mark.spark
def test_with_a_read_only_home_jars_go_to_the_temporary_folder_where_a_cut_one_is_replaced(repository, tmp_path):
    cut = tmp_path / f"contractforge-jars-{os.getuid()}" / _JAR
    cut.parent.parent.mkdir(mode=0o700)
    cut.parent.mkdir()
    cut.write_bytes(repository.jar[:40])
    os.utime(cut, (2**32, 2**32))  # as after a kill, the copy is newer than the download
    repository.may_send_the_jar.set()
    assert str(cut) in repository.start_spark("log").communicate()[0], (tmp_path / "log").read_text()
    assert cut.read_bytes() == repository.jar


def test_a_chosen_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=r"file/ivy.*spark\.jars\.ivy"), jar_cache.locked_cache(f"{tmp_path}/file/ivy"):
        pass


def test_a_temporary_cache_that_others_can_write_is_refused(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(jar_cache, "default_folder", lambda: tmp_path / "file/ivy")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with jar_cache.locked_cache(None) as cache:
        cache.folder.chmod(0o777)
    with pytest.raises(UsageError, match="other users can write"), jar_cache.locked_cache(None):
        pass
