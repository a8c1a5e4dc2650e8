"""The reader options of file sources, by Spark's names and in any letter case."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, ValidationError

from contractforge.contracts.cell_ranges import CellRange
from contractforge.contracts.fields import Count, Finding, Name, Text, TolerantModel, Word, as_text, findings_of
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.sources import Source
from contractforge.contracts.store_options import OPTIONS as STORE_OPTIONS
from contractforge.errors import suggestion

_ANY_FORMAT = ("truncateNanoseconds",)
_FILES = (*_ANY_FORMAT, "recursiveFileLookup", "pathGlobFilter")
_TEXT = (*_FILES, "encoding", "multiLine", "dateFormat", "timestampFormat")
_SKIPPED_LINES = ("skipRows", "skipFooter", "footerPattern")
_NUMBERS = ("decimalSeparator", "thousandsSeparator")
_SPACES = ("ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace")
_TABLE = (*_SKIPPED_LINES, *_NUMBERS, *_SPACES, "header", "inferSchema", "nullValue")
_CSV = (*_TEXT, *_TABLE, "sep", "delimiter", "quote", "escape")
_EXCEL = (*_FILES, *_TABLE, "dateFormat", "timestampFormat", "sheet", "range", "mergedCells")
_JSON = (*_TEXT, "inferTimestamp")
_BY_FORMAT = {
    "csv": _CSV,
    "json": _JSON,
    "jsonl": _JSON,
    "ndjson": _JSON,
    "text": (*_FILES, "encoding", *_SKIPPED_LINES),
}
_BY_FORMAT["xml"] = (*_FILES, "dateFormat", "timestampFormat", *_NUMBERS)
_BY_FORMAT["excel"] = _EXCEL
XML_OPTIONS = ("rowTag", "attributePrefix", "valueTag", "excludeAttribute", "ignoreNamespace", "nullValue", "encoding")
_SPELLINGS = {name.lower(): name for name in (*_CSV, *_JSON, *_EXCEL)} | {"delimiter": "sep"}
GROUPING_SIGNS = (",", ".", " \u00a0\u202f\u2009", "'\u2019")
"""The thousands separators, in groups of lookalikes. Setting one character of a group accepts the whole group."""


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"'{name}' is not a known text encoding") from None
    return codecs.lookup(name).name


def _character(text: str) -> str:
    text = "\t" if text == "\\t" else text
    if len(text) != 1 or not text.isascii() or text in "\r\n":
        raise ValueError("expected one ASCII character")
    return text


def _thousands_separator(text: str) -> str:
    if len(text) != 1 or text not in "".join(GROUPING_SIGNS):
        raise ValueError("expected a comma, a point, a space or an apostrophe, in quotes")
    return text


def _null_words(value: Any) -> Any:
    words = value if isinstance(value, list | tuple) else [value]
    if not (words and all(isinstance(as_text(word), str) for word in words)):
        raise ValueError('expected a text or a list of texts; put a word such as "NULL" in quotes')
    return value


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _range(text: str) -> str:
    CellRange.parse(text)
    return text


Character = Annotated[Text, AfterValidator(_character)]


class FileOptions(TolerantModel):
    has_iso_times: ClassVar[bool] = False
    """Whatever `dateFormat` and `timestampFormat` say, a date or time may be in ISO form too."""

    header: bool = False
    sep: Character = ","
    inferSchema: bool = False
    nullValue: Annotated[Text | tuple[Text, ...], BeforeValidator(_null_words)] = ""
    encoding: Annotated[Name, AfterValidator(_encoding)] = "utf-8"
    multiLine: bool = False
    quote: Character = '"'
    escape: Character | None = None
    dateFormat: Name | None = None
    timestampFormat: Name | None = None
    recursiveFileLookup: bool = False
    pathGlobFilter: Name | None = None
    skipRows: Count = 0
    decimalSeparator: Character = "."
    ignoreLeadingWhiteSpace: bool = False
    inferTimestamp: bool = False
    truncateNanoseconds: bool = False
    thousandsSeparator: Annotated[Text, AfterValidator(_thousands_separator)] | None = None
    skipFooter: Count = 0
    footerPattern: Annotated[Name, AfterValidator(_pattern)] | None = None
    ignoreTrailingWhiteSpace: bool = False
    sheet: Name | None = None
    range: Annotated[Name, AfterValidator(_range)] | None = None
    mergedCells: Word[Literal["fail", "fill", "first"]] = "fail"

    @property
    def null_words(self) -> tuple[str, ...]:
        return (self.nullValue,) if isinstance(self.nullValue, str) else self.nullValue

    @property
    def grouping_signs(self) -> str:
        return next((s for s in GROUPING_SIGNS if self.thousandsSeparator and self.thousandsSeparator in s), "")

    @classmethod
    def canonical(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        return {_SPELLINGS.get(key.lower(), key): value for key, value in data.items()}


class SheetOptions(FileOptions):
    """A sheet's date cells are read in ISO form, and the formats apply to its text cells."""

    has_iso_times = True


def _options_of_format(source: Source) -> tuple[str, ...]:
    if source.file_format == "delta":
        return _ANY_FORMAT
    return _BY_FORMAT.get(source.file_format or "", _FILES)


def file_options(source: Source) -> FileOptions:
    """The options that apply to the source's format. An option that still holds a placeholder keeps its default."""
    known = {name.lower() for name in _options_of_format(source)}
    given = {key: value for key, value in source.options.items() if not PLACEHOLDER.search(str(value))}
    model = SheetOptions if source.file_format == "excel" else FileOptions
    return model.model_validate({key: value for key, value in given.items() if key.lower() in known})


def truncates_nanoseconds(source: Source) -> bool:
    """This option holds for every kind of source, since `shape.parse_json` can make times of any text."""
    given = {"truncateNanoseconds": source.option("truncatenanoseconds")}
    try:
        return FileOptions.model_validate(given).truncateNanoseconds
    except ValidationError:
        return False


def option_errors(source: Source) -> Iterator[Finding]:
    written: dict[str, str] = {}
    for key, value in source.options.items():
        first = written.setdefault(_SPELLINGS.get(key.lower(), key), key)
        if source.options[first] != value:
            yield ["options", key], f"disagrees with {first}"
    if source.file_format == "xml" and not source.option("rowtag"):
        yield ["options", "rowTag"], "an xml source needs this option: the element that stands for a row"
    if source.file_format == "xml" and isinstance(source.option("nullvalue"), list | tuple):
        yield ["options", written["nullValue"]], "an xml source takes one text, not a list"
    try:
        options = file_options(source)
    except ValidationError as error:
        for path, message in findings_of(error):
            yield ["options", written[str(path[0])]], message
    else:
        yield from ((["options", written[name]], message) for name, message in _conflicts(source, options))


def _conflicts(source: Source, options: FileOptions) -> Iterator[tuple[str, str]]:
    def has_no_placeholder(name: str) -> bool:
        return not PLACEHOLDER.search(str(source.option(name)))

    if options.decimalSeparator in options.grouping_signs and has_no_placeholder("decimalseparator"):
        yield "thousandsSeparator", "is the decimal separator too; set decimalSeparator to another sign"
    if options.footerPattern and not options.skipFooter and has_no_placeholder("skipfooter"):
        yield "footerPattern", "needs skipFooter, the number of the footer's lines"
    for name in ("dateFormat", "timestampFormat") if options.has_iso_times else ():
        if re.match("y+-d", getattr(options, name) or ""):
            yield name, "text in this format can't be told from a sheet's own dates; convert it in transform.derive"


def option_warnings(source: Source) -> Iterator[Finding]:
    known = (*_options_of_format(source), *(XML_OPTIONS if source.file_format == "xml" else ()))
    known += tuple(STORE_OPTIONS) if re.match(r"\w\w+://|\{\{", source.path or "") else ()
    for key in source.options:
        if key.lower() not in (*map(str.lower, known), *source.honoured_keys().get("options", ())):
            named = f"{'an' if source.file_format == 'excel' else 'a'} {source.file_format}"
            yield ["options", key], f"not {named} option here; it has no effect.{suggestion(key, known)}"
    if source.file_format in ("csv", "excel") and "header" not in map(str.lower, source.options):
        yield ["options", "header"], "not set, so the first line is read as data; set it to true or false"
