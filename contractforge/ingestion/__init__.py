"""One load, written once for every engine. `load.py` runs these stages in order, and `writer.py` the last four.

1. `columns`: select and rename the source's columns.
2. `transforming.shape`: turn nested records into columns.
3. `transforming.transforms`: cast, standardize, derive, filter, build composite keys.
4. `staging`: deduplicate, evaluate each rule's condition, and materialize the rows.
5. `quality`: count the outcomes and apply the rules.
6. `schema_policy`: compare the rows' columns with the table's.
7. `modes`: compare the rows with the stored ones, and build one write.
8. `layout`: create or prepare the table for the commit.

`progress` narrows the read to what earlier loads have not seen. `windowed`, `replay`, `renaming` and `erased` hold
what only some loads need.
"""
