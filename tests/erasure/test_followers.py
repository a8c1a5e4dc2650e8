"""A table that follows another's changes, after people were erased from that one."""

from tests.erasure.shop import ADA


def test_an_upsert_drops_their_rows_and_the_modes_that_keep_rows_warn(shop):
    shop.with_people("upsert")
    source = "{type: table, table: s.people, read: {changes: true}}"
    for mode in ("upsert", "historical", "append"):
        keys = "" if mode == "append" else "merge_keys: name"
        shop.bundle(mode, source, f"subjects: {{}}\nselect_columns: [name]\nmode: {mode}\n{keys}")
    shop.run()
    shop.erase(ADA)
    for _ in range(2):
        warned = [stem for stem, load in shop.run().items() if "erased upstream" in str(load["warnings"])]
        assert sorted(warned) == ["append", "historical"]
    assert shop.column("upsert", "name") == ["Bob Sample", "Cy Sample"]
    assert len(shop.column("append", "name")) == 3
