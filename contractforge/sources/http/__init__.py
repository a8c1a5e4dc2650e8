"""Files and APIs over HTTP."""
