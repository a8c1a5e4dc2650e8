"""pyspark and delta-spark, through nothing but what Spark Connect offers."""
