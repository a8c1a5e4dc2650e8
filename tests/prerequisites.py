import os

import pytest


def require(present, reason):
    """A missing prerequisite skips for a user and fails in CI, where nothing may go untested."""
    if present:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
