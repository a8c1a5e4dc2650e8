import os
import shutil
from importlib.util import find_spec

import pytest

from tests.prerequisites import require


@pytest.fixture(scope="session")
def spark():
    require(find_spec("pyspark") and shutil.which("java"), "needs Java 17+ and the spark extra")
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.shuffle.partitions": "1",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
