"""Finding the tests files at a path, and reading each into a suite without running it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import Locator, read_document, without
from contractforge.contracts.fields import findings_of, repeats
from contractforge.contracts.loading import Loader
from contractforge.contracts.project import bundle_at, is_tests_file, stem_of
from contractforge.errors import ContractError, Problem, suggestion
from contractforge.testing.model import TestsFile
from contractforge.testing.resolving import Resolver, Test, problems_in
from contractforge.testing.values import keeping_unquoted


@dataclass
class Suite:
    """One tests file. It has tests or problems, and never both."""

    stem: str
    file: str
    bundle: Bundle | None = None
    tests: list[Test] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def find_suites(loader: Loader, only: Path | None = None) -> list[Suite]:
    """The suites of the bundles that the loader chooses. Another environment's bundles are left out."""
    project, by_bundle = loader.project, dict[Path, list[Path]]()
    for file in project.tests_files:
        if loader.chooses(stem := file.with_name(stem_of(file))) and (only is None or file.name == only.name):
            by_bundle.setdefault(stem, []).append(file)
    own = {files.path: files for files in project.bundle_files}
    suites = []
    for stem, (file, *extra) in by_bundle.items():
        suite, files = Suite(stem.name, project.shown(file)), own.get(stem) or bundle_at(stem)
        if files is None or "ingestion" not in files.sections:
            hint = suggestion(stem.name, (each.name for each in own if each.parent == stem.parent and each != stem))
            suite.problems.append(
                Problem(f"there is no {stem.name}.ingestion.yaml beside this file.{hint}", suite.file, 1)
            )
        elif stem in own or loader.names_one_bundle:
            suite.problems += (
                Problem(f"{file.name} has this bundle's tests; keep one", project.shown(e), 1) for e in extra
            )
            suite.bundle = loader.entry(files).bundle
            _read(suite, file, loader)
        else:
            continue
        suites.append(suite)
    return suites


def open_tests(path: Path, env: str | None) -> tuple[Loader, list[Suite]]:
    """The loader and the suites at a path. An invalid bundle's problems are added to its suite."""
    is_alone = is_tests_file(path) and path.is_file() and bundle_at(path) is None
    loader = Loader(path.parent if is_alone else path, env)
    suites = find_suites(loader, path if is_alone else None)
    for suite in (each for each in suites if each.bundle is None):
        if (files := bundle_at(loader.project.root / suite.file)) and "ingestion" in files.sections:
            suite.problems += loader.entry(files).problems
    return loader, suites


def _read(suite: Suite, file: Path, loader: Loader) -> None:
    try:
        document = without(read_document(file, suite.file, keeping_unquoted), "_metadata")
    except ContractError as error:
        suite.problems += error.problems
        return
    locator = Locator(document, suite.file)
    try:
        written = TestsFile.model_validate(document)
    except ValidationError as error:
        findings = findings_of(error)  # a list whose items all fail is also reported as empty
        suite.problems += problems_in(locator, [each for each in findings if each[0] != ["tests"]] or findings)
        return
    if suite.bundle:
        resolver = Resolver(suite.bundle, written, locator, file.parent, loader)
        tests = [resolver.test(at) for at in range(len(written.tests))]
        repeated = repeats(case.name for case in written.tests)
        resolver.findings += ((["tests", at, "name"], "another test has this name") for at in repeated)
        suite.problems += dict.fromkeys(problems_in(locator, resolver.findings))
        suite.tests = [] if suite.problems else tests
