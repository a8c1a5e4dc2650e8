"""`envelope: debezium`: JSON change events as a table's rows and deletions."""
