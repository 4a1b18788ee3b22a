"""Pieces give what the `json` module gives. Here they are made tiny, so that small values are cut everywhere."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from memory_interop.model import json_pieces
from memory_interop.model.checks import to_canonical_json, to_json

TEXTS = st.text('a,"\\[]{}: é\n', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(TEXTS, inner, max_size=5),
    max_leaves=20,
)


@pytest.fixture(autouse=True, scope="module")
def tiny_pieces():
    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"PIECE": 24, "_READ_WHOLE": 0, "_PIECE_IN_MEMORY": 200, "_MOST_ITEMS": 3}.items():
            patch.setattr(json_pieces, name, size)
        yield


@settings(max_examples=60, deadline=None)
@given(VALUES, st.sampled_from([None, 1]))
@example(json.loads("[" * 99 + '1,{"b":2,"a":3}' + "]" * 99), None)
@example(dict.fromkeys("qwertyuiop", "x" * 300), 1)
def test_a_value_is_read_and_written_as_at_once(value, indent):
    text, at_once = json.dumps(value, indent=indent), (to_json(value), to_canonical_json(value))
    assert repr(json_pieces.loads(f" {text}\n".encode())) == repr(value)
    assert json_pieces.raw_decode(text + " more") == (value, len(text))
    with json_pieces.sharing():
        assert (to_json(value), to_canonical_json(value)) == at_once


def test_a_damaged_text_is_refused_just_where_json_refuses_it():
    def outcome(loads, text):
        try:
            return loads(text.encode())
        except json.JSONDecodeError:
            return "refused"

    whole = '{"a": [1, "x,]\\"", [], {}], "a long name, which is cut": [[12345, 67890, true, null, -1.5e3]], "a": 2}'
    for at in range(len(whole)):
        for mark in ("", *',:"[]{} 1'):
            for text in (whole[:at] + mark, whole[:at] + mark + whole[at:], whole[:at] + mark + whole[at + 1 :]):
                assert outcome(json_pieces.loads, text) == outcome(json.loads, text), text
