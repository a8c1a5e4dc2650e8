"""What `--help` adds to the commands' own text: their grouping by job, and an example of each."""

from __future__ import annotations

GROUPS: dict[str, dict[str, list[str]]] = {
    "Start a project": {
        "init": [
            "init orders.csv --target main.shop.orders",
            "init --connection connections/shop.yaml --tables 'public.*' --target main.bronze",
        ],
        "import": ["import orders.odcs.yaml --folder silver"],
        "doctor": ["doctor --env prod"],
        "airflow": ["airflow serve", "airflow run --env dev"],
    },
    "Load and look": {
        "run": [
            "run --select +orders",
            "run --select orders --from 2026-03-01 --to 2026-04-01",
            "run --env dev --select orders+ --defer prod --jobs 4",
        ],
        "status": ["status --select layer:gold"],
        "query": [
            "query 'SHOW TABLES'",
            "query 'SELECT * FROM main.crm.customers VERSION AS OF 12' --out customers.csv",
        ],
    },
    "Change a contract": {
        "validate": ["validate --select orders+ --strict"],
        "test": ["test --select orders --junit report.xml"],
        "impact": ["impact --against origin/main"],
        "reconcile": ["reconcile main.shop.orders main.trial.orders"],
        "resolve": ["resolve silver/orders"],
    },
    "Repair and maintain": {
        "replay": ["replay silver/orders --dry-run"],
        "restore": ["restore silver/orders --to-run RUN_ID"],
        "maintain": ["maintain --quarantine-days 90"],
        "slots": ["slots list", "slots drop bronze/orders"],
    },
    "Govern": {
        "validate-access": ["validate-access --out plan.json"],
        "apply-access": ["apply-access --plan plan.json"],
        "governance-check": ["governance-check"],
        "erase": ["erase --subject customer=42 --dry-run"],
    },
    "Work with other tools": {
        "export": ["export silver/orders --format odcs"],
        "schema": ["schema --out schemas"],
    },
}
"""Each job's commands, with their examples. The list of commands shows the first example."""
EXAMPLES = {name: examples for commands in GROUPS.values() for name, examples in commands.items()}


def epilog_of(name: str) -> str | None:
    """`\\b` keeps click from wrapping the lines."""
    lines = [f"  contractforge {example}" for example in EXAMPLES.get(name, ())]
    return "\n".join(["\b", f"Example{'s' * (len(lines) > 1)}:", *lines]) if lines else None
