import textwrap

import pytest


@pytest.fixture
def tested(project):
    """Writes the bundle `t` with its tests, runs them, and gives each test's result by its name."""

    def run(source, contract, tests, *arguments, status=0, top=""):
        project.bundle("t", source, contract)
        project.write("t.tests.yaml", f"{top}tests:\n{textwrap.indent(textwrap.dedent(tests).strip(), '  ')}\n")
        found = project.json("test", *arguments, status=status)
        assert not project.warehouse.exists()
        return {each["name"]: each for each in found["tests"]}

    return run
