"""Windows of time as plain values: how a contract cuts them, which are loaded, and which a run is to load."""
