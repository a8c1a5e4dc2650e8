"""All that the release offered is still there. `surface.py` says how `released.json` was made; never edit that."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import REPOSITORY

RELEASED = Path(__file__).with_name("released.json")


def _parsed(signature):
    """The positional names in order, and for each name whether it is optional."""
    words = signature.split()
    positional = [word.rstrip("=") for word in words[: words.index("*")]]
    return positional, {word.rstrip("="): word.endswith(("=", "**")) for word in words if word != "*"}


def broken_calls(released, today):
    (order, optional), (order_now, optional_now) = _parsed(released), _parsed(today)
    yield from (f"{name} is gone" for name in optional if name not in optional_now)
    for name, is_optional in optional_now.items():
        if not is_optional and optional.get(name, True):
            yield f"{name} is now required"
    if order_now[: len(order)] != order:
        yield f"the order was {', '.join(order)}"


def missing_names(released, today):
    return [f"{name} is gone" for name in released.split() if name not in today.split()]


def breaks(released, today):
    return [
        f"{subject}: {fault}"
        for kind, compare in {"signatures": broken_calls, "names": missing_names}.items()
        for subject, before in released[kind].items()
        for fault in (compare(before, today[kind][subject]) if subject in today[kind] else ["is gone"])
    ]


def test_everything_released_is_still_there(tmp_path):
    command = [sys.executable, Path(__file__).with_name("surface.py"), tmp_path / "today.json", RELEASED]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    done = subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert breaks(*(json.loads(file.read_text(encoding="utf-8")) for file in (RELEASED, tmp_path / "today.json"))) == []


@pytest.mark.parametrize(
    ("signature", "keys", "faults"),
    [
        ("a b= new= * c= other= **", "x y new", []),
        ("a= b= c= * **", "y x", []),
        ("a b= * **", "x", ["f: c is gone", "keys: y is gone"]),
        ("a b= * c=", "x y", ["f: ** is gone"]),
        ("a b * c= new **", "x y", ["f: b is now required", "f: new is now required"]),
        ("a new= b= * c= **", "x y", ["f: the order was a, b"]),
        ("a * b= c= **", "x y", ["f: the order was a, b"]),
        (None, "x y", ["f: is gone"]),
    ],
)
def test_additions_pass_and_anything_that_breaks_a_caller_fails(signature, keys, faults):
    released = {"signatures": {"f": "a b= * c= **"}, "names": {"keys": "x y"}}
    today = {"signatures": {"f": signature} if signature else {}, "names": {"keys": keys, "more": "z"}}
    assert breaks(released, today) == faults
