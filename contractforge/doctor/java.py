"""The Java that a Spark session would start with."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from contractforge.doctor.findings import Check, Finding

_JAVA = Check("engine", "Java")
_MIN_VERSION = 17
_REMEDY = f"install Java {_MIN_VERSION} or later, and put it on the PATH or set JAVA_HOME"


def check_java(seconds: float) -> Finding:
    home = os.environ.get("JAVA_HOME")
    if not (java := shutil.which("java", path=str(Path(home, "bin")) if home else None)):
        return _JAVA.failed(f"JAVA_HOME is {home}, which has no bin/java" if home else "it is not on the PATH", _REMEDY)
    return _JAVA.run(partial(_version, java, seconds), _REMEDY)


def _version(java: str, seconds: float) -> Finding:
    done = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace", timeout=seconds)
    if done.returncode or not (found := re.search(r'version "((?:1\.)?(\d+)[^"]*)"', done.stderr + done.stdout)):
        return _JAVA.failed(f"{java} -version gave no version (exit status {done.returncode})", _REMEDY)
    if int(found[2]) < _MIN_VERSION:
        return _JAVA.failed(f"{java} is {found[1]}, and Spark needs {_MIN_VERSION} or later", _REMEDY)
    return _JAVA.ok(f"{found[1]} at {java}")
