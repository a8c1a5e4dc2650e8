"""Writes `warehouse.tar.xz`: a project and the warehouse that a release made of it.

Run it with that release's code first on the path, and never with today's:

    git archive 2ca6d71 | tar -x -C RELEASE && cd RELEASE && PYTHONPATH=. python path/to/write_warehouse.py
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CSV = "type: csv, options: {header: true, inferSchema: true}"
RULE = "on_quality_fail: quarantine\nquality_rules: {accepted_values: {v: [a, b, c]}}\n"
KEYED = "merge_keys: id\n"
BUNDLES = {
    "appended": "watermark_columns: day\n",
    "overwritten": "mode: overwrite\n",
    "upserted": f"mode: upsert\n{KEYED}watermark_columns: day\n",
    "hashed": f"mode: hash_diff_upsert\n{KEYED}",
    "history": f"mode: historical\n{KEYED}",
    "snapshot": f"mode: snapshot_reconcile_soft_delete\n{KEYED}",
    "killed": "watermark_columns: day\n",
}
WAVES = ["id,day,v\n1,1,a\n2,1,a\n3,1,a\n", "id,day,v\n1,1,a\n2,2,b\n4,2,x\n"]
ACCESS = "access_policy: {mode: apply}\ngrants:\n  - {principal: %s, privileges: [SELECT]}\n"
KILL = """
import os, signal
from contractforge.ingestion.journal import Journal
Journal._publish = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
"""


def cli(root, *arguments, prelude="", status=0):
    program = f"{prelude}\nfrom contractforge.cli.main import main\nmain()"
    variables = os.environ | {"CONTRACTFORGE_SECRET_DB_NAME": "shop", "PYTHONPATH": str(Path.cwd()), "LOGNAME": "user"}
    done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=root, env=variables, capture_output=True)
    assert done.returncode == status, done
    return done.stdout


def bundle(root, stem, source, extra):
    (root / f"{stem}.ingestion.yaml").write_text(f"source: {{{source}}}\ntarget: {{schema: s, table: {stem}}}\n{extra}")


def write(root):
    (root / "inbox").mkdir(parents=True)
    (root / "project.yaml").write_text("name: released\n")
    for stem, extra in BUNDLES.items():
        bundle(root, stem, f"{CSV}, path: rows.csv, read: {{source_complete: true}}", extra + RULE)
    # The secret's value is in the files' names, so the release struck it from them.
    files = (
        "type: incremental_files, format: csv, path: inbox, options: {header: true, nullValue: '{{ secret:db/name }}'}"
    )
    bundle(root, "files", files, "")
    for stem in ("hashed", "history"):
        (root / f"{stem}.access.yaml").write_text(ACCESS % f"{stem}_readers")
    (root / "hashed.annotations.yaml").write_text("table: {description: Kept., tags: {team: crm}}\n")

    for number, (wave, name) in enumerate(zip(WAVES, ("first.csv", "shop_2.csv"), strict=True), 1):
        (root / "rows.csv").write_text(wave)
        (root / "inbox" / name).write_text(wave)
        for stem in [*BUNDLES, "files"]:
            dies = {"prelude": KILL, "status": -signal.SIGKILL} if (stem, number) == ("killed", 2) else {}
            cli(root, "run", stem, "--run-key", f"wave-{number}", **dies)
    cli(root, "run", "overwritten", "--run-key", "wave-2")
    cli(root, "apply-access", "hashed", "--yes")
    cli(root, "validate-access", "history", "--out", "plan.json")
    assert json.loads((root / "plan.json").read_text())


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    folder = Path(tempfile.gettempdir(), "released")
    write(folder)
    with tarfile.open(Path(__file__).with_name("warehouse.tar.xz"), "w:xz") as archive:
        archive.add(folder, ".", filter=without_owner)
    shutil.rmtree(folder)
