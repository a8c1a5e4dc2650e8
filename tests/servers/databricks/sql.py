"""Unity Catalog's own statements, which open-source Spark lacks, by their documented grammar.

A form's function takes the planner and the pattern's groups. It returns a query for Spark to answer, or nothing.
"""

import json
import re

from tests.servers.databricks import delta_log
from tests.servers.databricks.grammar import (
    NAME,
    PAIR,
    TEXT,
    WORD,
    listed,
    name,
    pairs,
    query_of,
    syntax_error,
    text,
    word,
)
from tests.servers.databricks.metastore import KINDS, failure, lineage

_TABLE = {"SELECT", "MODIFY", "APPLY TAG", "INSERT", "UPDATE", "DELETE"}
_VOLUME = {"READ VOLUME", "WRITE VOLUME", "APPLY TAG"}
_SCHEMA = _TABLE | _VOLUME | {"USE SCHEMA", "CREATE TABLE", "CREATE FUNCTION", "CREATE VOLUME", "EXECUTE"}
PRIVILEGES = {"TABLE": _TABLE, "VOLUME": _VOLUME, "FUNCTION": {"EXECUTE"}, "SCHEMA": _SCHEMA}
PRIVILEGES["CATALOG"] = _SCHEMA | {"USE CATALOG", "CREATE SCHEMA", "BROWSE"}
SECURABLE = rf"({'|'.join(PRIVILEGES)}) ({NAME})"
_MOST_TAGS, _LONGEST_TAG = 50, 255
FORMS = []


def form(pattern):
    def register(function):
        FORMS.insert(0, (re.compile(pattern, re.S | re.I), function))
        return function

    return register


def securable(planner, privilege, kind, written):
    """Its full name, if it exists and the principal holds that privilege on it."""
    kind = kind.upper()
    full = planner.full_name(written, {"CATALOG": 1, "SCHEMA": 2}.get(kind, 3))
    if kind == "TABLE":
        planner.metastore.table(planner.who, privilege, full)
    else:
        planner.metastore.require(planner.who, privilege, full, kind.title())
    return full


def _column(planner, table, written):
    if (column := delta_log.read(planner.metastore.path(table)).column(word(written))) is None:
        raise failure("UNRESOLVED_COLUMN", f"A column with name {written} cannot be resolved.", "42703")
    return column


@form("SHOW CATALOGS")
def show_catalogs(planner):
    return query_of(["catalog"], [[each] for each in planner.catalogs()])


@form(rf"SHOW (?:SCHEMAS|DATABASES) (?:IN|FROM) ({WORD})")
def show_schemas(planner, catalog):
    catalog, metastore = securable(planner, None, "CATALOG", catalog), planner.metastore
    usable = [each for each in sorted(metastore.schemas) if metastore.allows(planner.who, None, each)]
    return query_of(["databaseName"], [[each.split(".")[1]] for each in usable if catalog in lineage(each)])


@form(rf"SHOW TABLES (?:IN|FROM) ({NAME})")
def show_tables(planner, schema):
    tables = planner.metastore.tables(securable(planner, None, "SCHEMA", schema))
    readable = [each for each in tables if planner.metastore.allows(planner.who, "SELECT", each)]
    return query_of(["database", "tableName"], [each.split(".")[1:] for each in readable])


@form(rf"CREATE (?:SCHEMA|DATABASE) (IF NOT EXISTS )?({NAME})")
def create_schema(planner, if_not_exists, schema):
    metastore, schema = planner.metastore, planner.full_name(schema, 2)
    metastore.require(planner.who, "CREATE SCHEMA", lineage(schema)[-1])
    if schema in metastore.schemas and not if_not_exists:
        raise failure("SCHEMA_ALREADY_EXISTS", f"Cannot create schema {schema} because it already exists.", "42P06")
    metastore.schemas.add(schema)
    metastore.owners.setdefault(schema, planner.who)


def _remove_table(planner, table):
    planner.spark.drop(planner.metastore.path(table))
    planner.metastore.forget(table)


@form(rf"DROP (?:SCHEMA|DATABASE) (IF EXISTS )?({NAME})( CASCADE)?")
def drop_schema(planner, if_exists, schema, cascade):
    metastore = planner.metastore
    if if_exists and planner.full_name(schema, 2) not in metastore.schemas:
        return
    schema = securable(planner, "MANAGE", "SCHEMA", schema)
    if metastore.tables(schema) and not cascade:
        raise failure("SCHEMA_NOT_EMPTY", f"Cannot drop a schema {schema} because it contains objects.", "2BP01")
    for table in metastore.tables(schema):
        _remove_table(planner, table)
    for each in [schema, *(function for function in metastore.functions if schema in lineage(function))]:
        metastore.forget(each)
    metastore.schemas.remove(schema)


@form(rf"DROP TABLE (IF EXISTS )?({NAME})")
def drop_table(planner, if_exists, table):
    if not if_exists or planner.metastore.exists(planner.full_name(table)):
        _remove_table(planner, securable(planner, "MANAGE", "TABLE", table))


@form(rf"ALTER {SECURABLE} (?:SET )?OWNER TO ({WORD})")
def set_owner(planner, kind, written, principal):
    planner.metastore.owners[securable(planner, "MANAGE", kind, written)] = word(principal)


def _tags_of(planner, table, column):
    table = securable(planner, "APPLY TAG", "TABLE", table)
    return planner.metastore.tags[table, column and _column(planner, table, column)]


@form(rf"ALTER TABLE ({NAME})(?: ALTER COLUMN ({WORD}))? SET TAGS ?\(({listed(PAIR)})\)")
def set_tags(planner, table, column, tags):
    current, given = _tags_of(planner, table, column), pairs(tags)
    if bad := next((key for key in given if re.search(r"[.,\-=/:]|^ | $", key)), None):
        raise failure("INVALID_PARAMETER_VALUE", f"Tag key {bad} has reserved characters.", "42000")
    if len(current | given) > _MOST_TAGS or max(map(len, [*given, *given.values()])) > _LONGEST_TAG:
        raise failure("INVALID_PARAMETER_VALUE", "There are too many tags, or one is too long.", "42000")
    current.update(given)


@form(rf"ALTER TABLE ({NAME})(?: ALTER COLUMN ({WORD}))? UNSET TAGS ?\(({listed(TEXT)})\)")
def unset_tags(planner, table, column, keys):
    for key in re.findall(TEXT, keys, re.S):
        _tags_of(planner, table, column).pop(text(key), None)


def _change_columns(planner, privilege, table, change, heirs):
    """Spark makes the change. `heirs` gives each written column its new name, or None, and its tags go with it."""
    table, metastore = securable(planner, privilege, "TABLE", table), planner.metastore
    heirs = {_column(planner, table, old): new for old, new in heirs.items()}
    if any(heirs.keys() & {column, *using} for column, (_, using) in metastore.protections[table].items()):
        raise failure("ROW_COLUMN_ACCESS", "A filter or mask depends on the column.", "42613")  # real ones may allow it
    planner.spark.answer(f"ALTER TABLE {planner.spark.table(metastore.path(table))} {change}")
    for old, new in heirs.items():
        if (tags := metastore.tags.pop((table, old), None)) and new:
            metastore.tags[table, new] = tags


@form(rf"ALTER TABLE ({NAME}) (RENAME COLUMN ({WORD}) TO ({WORD}))")
def rename_column(planner, table, change, old, new):
    _change_columns(planner, "MANAGE", table, change, {old: word(new)})


@form(rf"ALTER TABLE ({NAME}) (DROP COLUMNS ?\(({listed(WORD)})\))")
def drop_columns(planner, table, change, columns):
    _change_columns(planner, "MODIFY", table, change, dict.fromkeys(re.findall(WORD, columns)))


@form(rf"(GRANT|REVOKE) ({listed('[A-Z_]+(?: [A-Z]+)??')}) ON {SECURABLE} (TO|FROM) ({WORD})")
def change_grants(planner, verb, privileges, kind, written, preposition, principal):
    given, is_grant = set(re.split(", ?", privileges.upper().replace("_", " "))), verb.upper() == "GRANT"
    is_known = given <= PRIVILEGES[kind.upper()] | {"MANAGE", "READ METADATA"} or given == {"ALL PRIVILEGES"}
    if is_grant != (preposition.upper() == "TO") or not is_known:
        raise syntax_error(privileges)
    who = word(principal).lower() if "@" in principal else word(principal)
    held = planner.metastore.grants[securable(planner, "MANAGE", kind, written)][who]
    if is_grant:
        held |= given
    else:
        held -= set(held) if "ALL PRIVILEGES" in given else given


@form(rf"SHOW GRANTS? (?:({WORD}) )?ON {SECURABLE}")
def show_grants(planner, principal, kind, written):
    principal = principal and word(principal)
    full = securable(planner, None if principal == planner.who else "MANAGE", kind, written)
    rows = [
        [grantee, privilege, kind.upper() if each == full else KINDS[each.count(".") + 1].upper(), each]
        for each in lineage(full)
        for grantee, privileges in planner.metastore.grants[each].items()
        for privilege in sorted(privileges)
        if not principal or grantee in planner.metastore.identities(principal)
    ]
    return query_of(["Principal", "ActionType", "ObjectType", "ObjectKey"], rows)


@form(
    rf"CREATE (OR REPLACE )?FUNCTION ({NAME}) ?\((.*?)\)(?: RETURNS ([^']+?))?(?: COMMENT ({TEXT}))? RETURN (.+)",
)
def create_function(planner, or_replace, function, parameters, returns, comment, body):
    metastore, function = planner.metastore, planner.full_name(function)
    metastore.require(planner.who, "CREATE FUNCTION", lineage(function)[1])
    if function in metastore.functions:
        if not or_replace:
            raise failure("ROUTINE_ALREADY_EXISTS", f"Cannot create the routine {function}.", "42723")
        metastore.require(planner.who, "MANAGE", function, "Routine or Model")
    taken = [
        {"name": field["name"], "position": position, "type_json": json.dumps(field)}
        | {"type_text": delta_log.type_text(field["type"]), "type_name": delta_log.type_name(field["type"])}
        for position, field in enumerate(planner.spark.fields(parameters))
    ]
    described = {"full_name": function, "input_params": {"parameters": taken}, "routine_definition": body}
    described |= {"comment": comment and text(comment), "signature": (parameters, returns)}
    planner.in_spark(described, planner.who)  # Spark refuses a body that it can't analyse
    metastore.owners.setdefault(function, planner.who)
    metastore.functions[function] = described


@form(rf"DROP FUNCTION (IF EXISTS )?({NAME})")
def drop_function(planner, if_exists, function):
    if not if_exists or name(function) in planner.metastore.functions:
        planner.metastore.function(planner.who, name(function))
        planner.metastore.forget(securable(planner, "MANAGE", "FUNCTION", function))


def _protect(planner, table, column, function, arguments):
    table, function = securable(planner, "MANAGE", "TABLE", table), planner.full_name(function)
    column = column and _column(planner, table, column)
    columns = [_column(planner, table, each) for each in re.findall(WORD, arguments or "")]
    taken = planner.metastore.function(planner.who, function)["input_params"]["parameters"]
    passed = [*filter(None, [column]), *columns]
    if not len(passed) == len(set(passed)) == len(taken):
        raise failure("ROW_COLUMN_ACCESS", f"The columns don't match the parameters of {function}.", "42613")
    if any(key.startswith("delta.constraints.") for key in delta_log.read(planner.metastore.path(table)).properties):
        raise failure("ROW_LEVEL_SECURITY_FEATURE_NOT_SUPPORTED.CHECK_CONSTRAINT", f"{table} has one.", "0A000")
    planner.metastore.protections[table][column] = (function, columns)


@form(rf"ALTER TABLE ({NAME}) SET ROW FILTER ({NAME}) ON ?\(({listed(WORD)})?\)")
def set_filter(planner, table, function, arguments):
    _protect(planner, table, None, function, arguments)


@form(rf"ALTER TABLE ({NAME}) ALTER COLUMN ({WORD}) SET MASK ({NAME})(?: USING COLUMNS ?\(({listed(WORD)})\))?")
def set_mask(planner, table, column, function, arguments):
    _protect(planner, table, column, function, arguments)


@form(rf"ALTER TABLE ({NAME}) (?:DROP ROW FILTER|ALTER COLUMN ({WORD}) DROP MASK)")
def unprotect(planner, table, column):
    table = securable(planner, "MANAGE", "TABLE", table)
    planner.metastore.protections[table].pop(column and _column(planner, table, column), None)
