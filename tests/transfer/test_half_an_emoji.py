import pytest

from memory_interop.transfer import import_file
from tests.transfer.files import values


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", rb'{"role": "tool", "content": "Passed \ud83c, \ud83c\udf89"}'),
        ("a.json", rb'[{"key": "k\uDF89", "value": "Passed \uD83C, \ud83c\udf89", "context": {"\ud83c": 1}}]'),
        ("a.csv", b'text\n"Passed \xf0\x9f\x8e, \xf0\x9f\x8e\x89"'),
        ("a.txt", b"Passed \xed\xa0\xbc, \xf0\x9f\x8e\x89"),
        ("MEMORY.md", "- Passed \ud83c, \U0001f389".encode("utf-16", "surrogatepass")),
    ],
)
def test_half_an_emoji_loses_nothing_else(store, tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content)
    assert [import_file(store, file).added for _ in range(2)] == [1, 0]
    assert values(store) == ["Passed \ufffd, \U0001f389"]
