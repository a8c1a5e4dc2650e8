"""A headless Chromium that reaches loopback alone."""

import shutil
from contextlib import contextmanager

_QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
_ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        arguments = [*_QUIET.split(), _ONLY_LOOPBACK]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
