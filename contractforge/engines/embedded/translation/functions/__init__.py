"""Every supported function, one module for each topic. Importing a module declares its functions."""

from ..registry import FUNCTIONS
from . import aggregates, collections, conditionals, dates, json_reading, json_writing, regex, strings

__all__ = [
    "FUNCTIONS",
    "aggregates",
    "collections",
    "conditionals",
    "dates",
    "json_reading",
    "json_writing",
    "regex",
    "strings",
]
