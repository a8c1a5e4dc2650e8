"""The keys of `type: python`."""

from __future__ import annotations

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import FreeMap, Name
from contractforge.contracts.sources import Source
from contractforge.errors import ContractError
from contractforge.sources.python.finding import Reference, problems_before_import


class FunctionConfig(Source):
    function: Name | None = None
    arguments: FreeMap = {}
    resource: Name | None = None

    @property
    def reference(self) -> Reference:
        module, _, name = str(self.function).partition(":")
        return Reference(module, name)

    def require_function(self, bundle: Bundle) -> None:
        """Check the function and its arguments against the module's source, without importing it."""
        if findings := list(problems_before_import(bundle.root, self.reference, self.arguments)):
            raise ContractError(bundle.problems((["source", *path], message) for path, message in findings))
