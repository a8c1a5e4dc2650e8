"""What the checks are given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName
from contractforge.contracts.placeholders import PLACEHOLDER, strings_in
from contractforge.sources.window_parameters import in_some_window
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class Options:
    context: RunContext = field(default_factory=RunContext)
    """The parameters, and where secrets come from."""
    for_access: bool = False
    """Check the set-up that applies access, and not the one that loads."""
    timeout_seconds: float = 30


@dataclass(frozen=True)
class SetUp:
    workspace: Workspace
    options: Options
    bundles: Sequence[Bundle] = ()
    """The chosen bundles that can run."""
    loader: Loader | None = None
    """None without a project."""

    @property
    def loading(self) -> Sequence[Bundle]:
        """The bundles whose sources this set-up reads."""
        return () if self.options.for_access else self.bundles

    def context_of(self, bundle: Bundle) -> RunContext:
        return in_some_window(bundle, self.options.context.with_defaults(bundle.environment.default_parameters))

    def project_loads(self, table: TableName) -> bool:
        return bool(self.loader and self.loader.may_write(table))


def placeholders_in(bundle: Bundle, kind: str) -> list[str]:
    """The secrets or the parameters that the source names."""
    texts = strings_in(bundle.ingestion.source.model_dump(exclude_defaults=True))
    return list(dict.fromkeys(name for _, text in texts for found, name in PLACEHOLDER.findall(text) if found == kind))
