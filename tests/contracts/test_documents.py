import pytest

from contractforge.contracts.documents import MAX_BYTES, read_document
from contractforge.errors import ContractError


def read(tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_document(tmp_path / "a.yaml", "a.yaml")


def test_only_a_spelling_that_reads_back_unchanged_gets_a_type(tmp_path):
    found = read(tmp_path, "v: [NO, on, 010, 1:30, 1.50, 2024-01-31, True, '7', 7, 0.5, true, null]")
    assert found["v"] == ["NO", "on", "010", "1:30", "1.50", "2024-01-31", "True", "7", 7, 0.5, True, None]


def test_a_bom_crlf_anchors_and_json_read_as_plain_yaml_does(tmp_path):
    expected = {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}}
    assert read(tmp_path, "\ufeffa: &base\r\n  x: 1\r\n  y: 2\r\nb:\r\n  y: 3\r\n  <<: *base\r\n") == expected
    assert read(tmp_path, '{\n\t"a": {"x": 1, "y": 2},\n\t"b":{"x":1,"y":3}\n}') == expected
    assert read(tmp_path, "# nothing yet\n") == {}


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "a.yaml:3: a: this key is already on line 1"),
        ("a:\n\tb: 1\n", "a.yaml:2: not valid YAML: indented with a tab"),
        ("a: {{ secret:x/y }}\n", "put a placeholder in quotes"),
        ("a: 1\n---\nb: 2\n", "a second YAML document"),
        ("- a\n", "expected keys and values"),
        (b"a: caf\xe9\n", "not UTF-8"),
        ("a: &a [*a]\n", "no anchor"),
        pytest.param(BOMB, "once aliases are expanded", id="aliases"),
        pytest.param("a: " + "[" * 500 + "]" * 500, "levels deep", id="depth"),
        pytest.param("#" * (MAX_BYTES + 1), "larger than the limit", id="size"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(ContractError, match=message):
        read(tmp_path, content)
