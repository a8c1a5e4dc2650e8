"""What `contractforge airflow run` prints of a bundle that left no evidence."""

import json
from types import SimpleNamespace

from contractforge.contracts.graph import Graph
from contractforge_provider.local.commands import _report


def test_a_held_up_bundle_says_what_it_waits_for(project, capsys):
    project.bundle("a")
    result = project.json("run")["bundles"][0]["ingest"] | {"status": "FAILED"}
    failed = {"status": "FAILED", "summary": "", "result_json": json.dumps(result)}
    steps = [
        SimpleNamespace(bundle="a", step="ingest", **failed),
        SimpleNamespace(bundle="d", step="validate_access", **failed),
    ]
    upstream = {"a": set(), "b": {"a"}, "c": {"b"}, "d": set(), "e": {"d"}}
    entries = {stem: SimpleNamespace(target=f"main.s.{stem}") for stem in upstream}
    _report(steps, Graph(entries, upstream, {}, []), failed=True, as_json=False)
    printed = capsys.readouterr().out
    assert "main.s.b\n  did not run: it waits for a\n" in printed
    assert "main.s.c\n  did not run: it waits for b\n" in printed
    assert "main.s.e\n  did not run, or failed before" in printed
