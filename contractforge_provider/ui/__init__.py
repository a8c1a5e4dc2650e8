"""The pages in Airflow's UI. They read Airflow's database alone, and so need no engine and no warehouse."""
