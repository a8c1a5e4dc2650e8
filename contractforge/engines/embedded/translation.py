"""The path that `contractforge.spark_sql` had in release 0.1.0."""

from contractforge.spark_sql import *  # noqa: F403
from contractforge.spark_sql import __all__ as __all__
