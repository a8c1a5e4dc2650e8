"""The Open Data Contract Standard, in and out. Start at `exporting.py` and `importing.py`."""
