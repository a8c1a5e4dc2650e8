"""Spark, set up for tables of a few rows, where planning and compiling take all the time."""

import sys

from tests.provider.running_airflow import free_port

_ANY_JVM = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote "
    "-XX:+UseSerialGC -XX:+UseTransparentHugePages -XX:MetaspaceSize=512m -XX:ReservedCodeCacheSize=512m"
)
SHORT_LIVED_JVM = f"{_ANY_JVM} -XX:TieredStopAtLevel=1 -Xms512m"
# The optimizing compiler gets only the hottest methods, and inlines little: by default it would take a core to itself.
_LONG_LIVED_JVM = (
    f"{_ANY_JVM} -Xms3g -Xmn1g -XX:MaxJavaStackTraceDepth=50 -XX:-C1ProfileBranches -XX:-DontCompileHugeMethods "
    "-XX:MaxInlineLevel=5 -XX:FreqInlineSize=50 -XX:InlineSmallCode=600 "
    "-XX:Tier4InvocationThreshold=30000 -XX:Tier4MinInvocationThreshold=4000 -XX:Tier4CompileThreshold=60000"
)

# None of these changes a query's plan.
_LESS_OVERHEAD = {
    "spark.buffer.pageSize": "256k",
    "spark.broadcast.blockSize": "128k",
    "spark.broadcast.compress": "false",
    "spark.shuffle.compress": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.cache.maxEntries": "2000",
    "spark.sql.lightweightPlanChangeValidation": "false",
    "spark.databricks.delta.allFilesInCrc.enabled": "false",
    "spark.ui.retainedJobs": "10",
    "spark.ui.retainedStages": "10",
    "spark.sql.ui.retainedExecutions": "10",
}
SHORT_LIVED = _LESS_OVERHEAD | {"spark.driver.extraJavaOptions": SHORT_LIVED_JVM}
"""The options of a session that one test starts."""

_UNUSED_HADOOP_SETTINGS = ("yarn.", "mapreduce.", "ipc.", "ha.", "fs.viewfs.", "fs.ftp.", "fs.gs.")
_UNUSED_HADOOP_SETTINGS += ("hadoop.security.", "hadoop.http.", "hadoop.registry.")


def shared_session(catalog_folder, is_long_lived):
    from contractforge.contracts.sources import parse_source
    from contractforge.engines.spark.launch import packages_for, start_session
    from contractforge.settings import Settings

    options = _LESS_OVERHEAD | {
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.databricks.delta.delta.log.cacheSize": "200",
        "spark.sql.warehouse.dir": str(catalog_folder),
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": _LONG_LIVED_JVM if is_long_lived else SHORT_LIVED_JVM,
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port()),
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.constraintPropagation.enabled": "false",
    }
    sources = map(parse_source, [{"type": "postgres"}, {"type": "avro"}, {"type": "csv", "path": "s3://any/file"}])
    session = start_session(Settings(spark_master="local[1]", spark_conf=options), packages_for(None, sources))
    _drop_unused_defaults(session._jsc.hadoopConfiguration())
    # PySpark puts every jar on the path, where each import and entry-point search would look through it.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith(".jar")]
    return session


def _drop_unused_defaults(hadoop):
    """Each scan and write serializes Hadoop's 1,100 settings, and compresses something for every one of them."""
    for key in list(hadoop.getPropsWithPrefix("")):
        if key.startswith(_UNUSED_HADOOP_SETTINGS) and hadoop.getPropertySources(key)[0].endswith("-default.xml"):
            hadoop.unset(key)
