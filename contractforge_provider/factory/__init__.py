"""From a folder of contracts to task groups and DAGs."""
