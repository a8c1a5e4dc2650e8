"""One backend for each platform: its store, engines, catalog and capabilities."""
