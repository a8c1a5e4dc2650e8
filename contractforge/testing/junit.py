"""Outcomes as JUnit XML, which CI services show."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree import ElementTree

from contractforge.testing.outcome import Outcome, Verdict

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_ELEMENTS = {Verdict.FAILED: "failure", Verdict.INVALID: "error"}


def as_junit(outcomes: Sequence[Outcome]) -> bytes:
    root = ElementTree.Element("testsuites", _totals(outcomes), name="contractforge")
    for _, group in groupby(outcomes, lambda outcome: outcome.file):
        of_file = list(group)
        suite = ElementTree.SubElement(root, "testsuite", _totals(of_file), name=_text(of_file[0].bundle))
        for each in of_file:
            place = {"file": _text(each.file), "line": str(each.line or 1), "time": f"{each.seconds:.3f}"}
            case = ElementTree.SubElement(suite, "testcase", place, name=_text(each.name), classname=_text(each.bundle))
            if tag := _ELEMENTS.get(each.verdict):
                report = _text(each.report)
                ElementTree.SubElement(case, tag, message=report.partition("\n")[0]).text = report
    ElementTree.indent(root)
    content: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return content + b"\n"


def _totals(outcomes: Sequence[Outcome]) -> dict[str, str]:
    counts = {f"{tag}s": str(sum(each.verdict is verdict for each in outcomes)) for verdict, tag in _ELEMENTS.items()}
    return {"tests": str(len(outcomes)), **counts, "time": f"{sum(each.seconds for each in outcomes):.3f}"}


def _text(text: str) -> str:
    """XML can't hold most control characters, even escaped."""
    return _NOT_IN_XML.sub(lambda match: ascii(match[0])[1:-1], text)
