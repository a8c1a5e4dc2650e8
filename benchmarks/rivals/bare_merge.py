import sys

import pyarrow.parquet as pq
from deltalake import DeltaTable

rows = pq.read_table(sys.argv[1])
table = DeltaTable.create("lake/tpch/orders", rows.schema, mode="ignore")
table.merge(
    rows, "t.o_orderkey = s.o_orderkey", "s", "t"
).when_matched_update_all().when_not_matched_insert_all().execute()
