"""A private Airflow on this machine, for trying a project."""
