"""The Spark engine: pyspark and delta-spark, through only the API that Spark Connect offers."""
