"""From the source's columns to the table's: the shape and the transforms, as one `Pipeline` of queries."""
