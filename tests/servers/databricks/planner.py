"""Turns one principal's statement into what Spark runs: privileges are checked, and filters and masks put in."""

import re
from hashlib import sha256

from tests.servers.databricks import information_schema
from tests.servers.databricks.grammar import Token, joined, literal, name, quoted, syntax_error, tokens
from tests.servers.databricks.metastore import Refusal, denied, failure, lineage
from tests.servers.databricks.on_spark import as_refusals
from tests.servers.databricks.shortcuts import is_control_table
from tests.servers.databricks.sql import FORMS

_QUERIES = {"SELECT", "WITH", "VALUES", "(", "FROM", "TABLE", "EXPLAIN"}
_HEADS = re.compile(
    r"INSERT (INTO|OVERWRITE)( TABLE)?|MERGE( WITH SCHEMA EVOLUTION)? INTO|DELETE FROM|UPDATE|TRUNCATE TABLE"
    r"|ALTER TABLE|COMMENT ON TABLE|OPTIMIZE|VACUUM|REORG TABLE|RESTORE( TABLE)?|SHOW TBLPROPERTIES"
    r"|DESC(RIBE)?( HISTORY| DETAIL|( TABLE)?( EXTENDED)?)|CREATE (OR REPLACE TABLE|TABLE( IF NOT EXISTS)?)"
)
"""What may stand before the name of a statement's target."""
_ALTERED_WITH_MODIFY = re.compile(r"(ADD|DROP) COLUMNS?|ALTER COLUMN|(UN)?SET TBLPROPERTIES|CLUSTER BY")
_BEFORE_A_RELATION = {"FROM", "JOIN", "USING"}
_NOT_AN_ALIAS = re.compile(
    r"WHERE|GROUP|ORDER|SORT|HAVING|QUALIFY|LIMIT|UNION|EXCEPT|INTERSECT|JOIN|INNER|LEFT|RIGHT|FULL|CROSS|SEMI|ANTI"
    r"|NATURAL|ON|USING|WINDOW|LATERAL|\W?"
)
_NOT_IN_A_MERGE = {"SELECT", "RAND", "RANDOM", "RANDN", "UUID", "SHUFFLE"}
NO_ROWS = "SELECT 1 AS result LIMIT 0"


def _keyword(some_tokens, at):
    return some_tokens[at].keyword if 0 <= at < len(some_tokens) else ""


def _outermost(some_tokens, keyword):
    depth = 0
    for at, token in enumerate(some_tokens):
        depth += (token.keyword == "(") - (token.keyword == ")")
        if not depth and token.keyword == keyword:
            return at
    return len(some_tokens)


class Planner:
    def __init__(self, metastore, spark, shortcuts, who, *, is_a_job=False, is_dedicated=False):
        self.metastore, self.spark, self.who = metastore, spark, who
        self._shortcuts = shortcuts
        self._is_a_job, self._is_dedicated = is_a_job, is_dedicated
        self.tables = []
        """The tables that have been named so far."""

    def catalogs(self):
        return [each for each in sorted(self.metastore.catalogs) if self.metastore.allows(self.who, None, each)]

    def full_name(self, written, parts=3):
        given = name(written).split(".")
        return ".".join([*[self.metastore.default_catalog, "default"][: parts - len(given)], *given])

    def plan(self, statement):
        """The SQL for Spark. None if the statement was Unity Catalog's own, and has no result."""
        found = tokens(statement)
        try:
            for pattern, carry_out in FORMS:
                if match := pattern.fullmatch(joined(found)):
                    return carry_out(self, *match.groups())
            return self._for_spark(found)
        except Refusal as refusal:
            raise _as_a_statement_fails(refusal) from None

    def _for_spark(self, found):
        if _keyword(found, 0) in _QUERIES or re.match(r"CREATE (OR REPLACE )?TEMP\w* VIEW", joined(found[:6]), re.I):
            return self._resolved(found, self.who)
        heads = (" ".join(token.keyword for token in found[:end]) for end in range(min(6, len(found) - 1), 0, -1))
        if (head := next(filter(_HEADS.fullmatch, heads), None)) is None:
            raise syntax_error(joined(found[:3]))
        at = head.count(" ") + 1
        if head.startswith("DESC") and len(parts := found[at].parts) == 2 and parts[0] == "delta" and "/" in parts[1]:
            return self._resolved(found, self.who)
        table, rest = self.full_name(found[at].written), found[at + 1 :]
        self._require_allowed(head, table, rest)
        if head.startswith("CREATE") and is_control_table(table) and not self.metastore.exists(table):
            return self.spark.create_empty(self.metastore.path(table), self._resolved(rest, self.who))
        if self._has_shortcuts(table) and (result := self._by_a_shortcut(head, table, rest)):
            return result
        if head.startswith(("MERGE", "DELETE", "UPDATE")):
            rest = self._sparing_hidden_rows(head, table, rest)
        return f"{head} {self._in_spark_catalog(table)} {self._resolved(rest, self.who)}"

    def _by_a_shortcut(self, head, table, rest):
        """The query for the statement's result. None if there is no shortcut for it."""
        if head.endswith("DETAIL"):
            return self._shortcuts.detail(table)
        if head == "INSERT INTO" and _keyword(rest, 0) == "VALUES" and not self._is_a_job:
            with as_refusals():
                count = self._shortcuts.append(table, self.spark.session.sql(self._resolved(rest, self.who)), {})
            return count and f"VALUES ({count}L, {count}L) AS v(num_affected_rows, num_inserted_rows)"
        return NO_ROWS if self._shortcuts.maintain(head, table, joined(rest)) else None

    def written_by_a_frame(self, mode, written, frame, options):
        """The name that Spark knows the target of a DataFrame's write by. None if a shortcut has made the write."""
        table = self.full_name(written)
        creates = mode in ("error", "errorifexists", "ignore") or (
            mode != "insert" and not self.metastore.exists(table)
        )
        try:
            self._require_allowed("CREATE TABLE" if creates else f"WRITE {mode.upper()}", table, [])
        except Refusal as refusal:
            raise _as_a_statement_fails(refusal) from None
        may_be_short = frame is not None and mode in ("insert", "append") and self._has_shortcuts(table)
        if may_be_short and self._shortcuts.append(table, frame, options) is not None:
            return None
        return self._in_spark_catalog(table)

    def _in_spark_catalog(self, table):
        return self.spark.table(self.metastore.path(table))

    def _has_shortcuts(self, table):
        return self._shortcuts and self._shortcuts.apply_to(table)

    def _require_allowed(self, head, table, rest):
        metastore, verb = self.metastore, head.split()[0]
        self.tables.append(table)
        if verb == "CREATE":
            metastore.require(self.who, "CREATE TABLE", lineage(table)[1])
            if not metastore.exists(table):
                metastore.owners[table] = self.who
            elif "REPLACE" in head:
                metastore.require(self.who, "MANAGE", table)
            elif "IF NOT" not in head:
                raise failure("TABLE_OR_VIEW_ALREADY_EXISTS", f"Cannot create table {table}.", "42P07")
            return
        metastore.table(self.who, "SELECT", table)
        if verb not in ("DESC", "DESCRIBE", "SHOW"):
            needs_an_owner = verb == "ALTER" and not _ALTERED_WITH_MODIFY.match(joined(rest[:2]).upper())
            metastore.require(self.who, "MANAGE" if needs_an_owner else "MODIFY", table)
        if protections := metastore.protections_for(self.who, table):
            self._require_possible_when_protected(head, table, protections)

    def _require_possible_when_protected(self, head, table, protections):
        verb = head.split()[0]
        if head.endswith("HISTORY") or verb == "RESTORE":
            raise _not_supported(table, protections, "TIME_TRAVEL" if verb == "RESTORE" else "DESCRIBE_HISTORY")
        if (
            self._is_dedicated
            and verb in ("INSERT", "DELETE", "UPDATE", "TRUNCATE", "WRITE")
            and head != "WRITE APPEND"
        ):
            message = f"On dedicated compute, {table} has a filter or mask, and takes only a MERGE or an append."
            raise failure("ROW_COLUMN_ACCESS_POLICIES_NOT_SUPPORTED_ON_ASSIGNED_CLUSTERS", message, "0A000")
        for function, _ in protections.values() if verb == "MERGE" else ():
            body = tokens(self.metastore.functions[function]["routine_definition"])
            if _NOT_IN_A_MERGE & {token.keyword for token in body}:
                message = f"MERGE can't change {table}, because {function} is nested or not deterministic."
                raise failure("UNSUPPORTED_FEATURE.MERGE_WITH_POLICY", message, "0A000")

    def _sparing_hidden_rows(self, head, table, rest):
        """A row that the filter hides matches no condition. Spark allows no SQL function there, so they are listed."""
        if (rule := self.metastore.protections_for(self.who, table).get(None)) is None:
            return rest
        alias = rest[_keyword(rest, 0) == "AS"].written if head.startswith("MERGE") else None

        def key(prefix):
            return f"to_json(struct({', '.join(['0 AS _', *(prefix + quoted(column) for column in rule[1])])}))"

        rows = f"{self._in_spark_catalog(table)} WHERE NOT coalesce({self._call(*rule)}, false)"
        hidden = self.spark.column(f"SELECT DISTINCT {key('')} FROM {rows}")
        if not hidden:
            return rest
        start = _outermost(rest, "ON" if alias else "WHERE")
        end = _outermost(rest, "WHEN") if alias else len(rest)
        visible = f"{key(f'{alias}.' if alias else '')} NOT IN ({', '.join(map(literal, hidden))})"
        condition = f" {'ON' if alias else 'WHERE'} {visible} AND ({joined(rest[start + 1 : end]) or 'true'})"
        return [*rest[:start], *tokens(condition), *rest[end:]]

    def _resolved(self, found, rights_of):
        """With the catalog's tables and functions as Spark knows them. A function's body has its owner's rights."""
        done, at = [], 0
        while at < len(found):
            token, parts, before = found[at], found[at].parts, _keyword(found, at - 1)
            at += 1
            is_called, full = _keyword(found, at) == "(", ".".join(parts)
            in_a_catalog = len(parts) >= 3 and parts[0] in self.metastore.catalogs
            if is_called and (value := self._about_the_caller(full)):
                written, at = value, at + (2 if _keyword(found, at + 1) == ")" else 1)
            elif parts[:1] == ["spark_catalog"]:
                raise failure("NO_SUCH_CATALOG_EXCEPTION", "Catalog 'spark_catalog' was not found.", "42704")
            elif len(parts) == 2 and parts[0] == "delta" and parts[1].startswith(str(self.metastore.folder).lower()):
                raise denied("A managed table can't be reached by its path.")
            elif len(parts) == 3 and is_called:
                function = self.metastore.function(rights_of, full)
                written = self.in_spark(function, self.metastore.owner(full))
            elif len(parts) == 3 and (in_a_catalog or before in _BEFORE_A_RELATION):
                is_pinned = (_keyword(found, at + 1), _keyword(found, at + 2)) == ("AS", "OF")
                pin, at = (joined(found[at : at + 4]), at + 4) if is_pinned else ("", at)
                written = self._relation(full, pin, rights_of)
                if before in {*_BEFORE_A_RELATION, ","} and _NOT_AN_ALIAS.fullmatch(_keyword(found, at)):
                    written += f" AS {quoted(parts[2])}"
            elif in_a_catalog:  # a column, by its table's full name
                written = ".".join(map(quoted, parts[2:]))
            else:
                done.append(token)
                continue
            done.append(Token("name", f" {written}"))
        return joined(done)

    def _about_the_caller(self, function):
        if function in ("is_account_group_member", "is_member"):
            groups = sorted(self.metastore.identities(self.who) - {self.who})
            return f"array_contains(array({', '.join(map(literal, groups))}), "
        known = {"current_user": self.who, "session_user": self.who, "current_catalog": self.metastore.default_catalog}
        return literal(known[function]) if function in known else None

    def _relation(self, table, pin, rights_of):
        if table.split(".")[1] == "information_schema":
            return f"({information_schema.view(self.metastore, rights_of, table)})"
        self.tables.append(table)
        columns = [field["name"] for field in self.metastore.table(rights_of, "SELECT", table).fields]
        if not (protections := self.metastore.protections_for(self.who, table)):
            is_short = not pin and self._has_shortcuts(table)
            return self._shortcuts.view(table) if is_short else f"{self._in_spark_catalog(table)} {pin}"
        if pin:
            raise _not_supported(table, protections, "TIME_TRAVEL")
        shown = [
            f"{self._call(mask[0], [column, *mask[1]])} AS {quoted(column)}" if mask else quoted(column)
            for column, mask in zip(columns, map(protections.get, columns), strict=True)
        ]
        where = f" WHERE {self._call(*protections[None])}" if None in protections else ""
        return f"(SELECT {', '.join(shown)} FROM {self._in_spark_catalog(table)}{where})"

    def _call(self, function, columns):
        if function not in self.metastore.functions:
            raise failure("UC_DEPENDENCY_DOES_NOT_EXIST", f"The function {function} does not exist.", "42704")
        defined = self.in_spark(self.metastore.functions[function], self.metastore.owner(function))
        return f"{defined}({', '.join(map(quoted, columns))})"

    def in_spark(self, function, owner):
        """The name of a SQL function of Spark's that does what this one does when this principal calls it."""
        (parameters, returns), short_name = function["signature"], function["full_name"].split(".")[2]
        body = self._resolved(tokens(function["routine_definition"]), owner)
        definition = f"({parameters}){f' RETURNS {returns}' if returns else ''} RETURN "
        called = "unity_" + sha256(f"{short_name}{definition}{body}".encode()).hexdigest()[:24]
        requalified = (
            Token("name", f" {called}.{'.'.join(map(quoted, token.parts[1:]))}")
            if len(token.parts) > 1 and token.parts[0] == short_name
            else token
            for token in tokens(body)
        )
        return self.spark.function(called, definition + joined(requalified))


def _not_supported(table, protections, feature):
    policy = "ROW_LEVEL_SECURITY" + "_COLUMN_MASK" * (len(protections) > 1) if None in protections else "COLUMN_MASKS"
    return failure(f"{policy}_FEATURE_NOT_SUPPORTED.{feature}", f"Policies for {table} are not supported.", "0A000")


def _as_a_statement_fails(refusal):
    """Spark has its own names for what REST calls missing or denied."""
    condition, sql_state = {
        "CATALOG_DOES_NOT_EXIST": ("NO_SUCH_CATALOG_EXCEPTION", "42704"),
        "SCHEMA_DOES_NOT_EXIST": ("SCHEMA_NOT_FOUND", "42704"),
        "TABLE_DOES_NOT_EXIST": ("TABLE_OR_VIEW_NOT_FOUND", "42P01"),
        "FUNCTION_DOES_NOT_EXIST": ("UNRESOLVED_ROUTINE", "42883"),
        "PERMISSION_DENIED": ("INSUFFICIENT_PERMISSIONS", "42501"),
    }.get(refusal.code, (None, None))
    return failure(condition, refusal.message, sql_state) if condition else refusal
