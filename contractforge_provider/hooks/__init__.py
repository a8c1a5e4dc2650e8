"""The hook, which turns an Airflow connection into an engine and a warehouse."""
