"""A schema may recur into a value's parts, however it names itself, but never on the same value."""

import pytest

from memory_interop import InvalidInput, SchemaViolation

DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"

WAYS_BACK = {
    "pointer": ({}, {"$ref": "#"}),
    "escaped pointer": ({"$defs": {"a/b c": {"$ref": "#"}}}, {"$ref": "#/$defs/a~1b%20c"}),
    "anchor": ({"$anchor": "top"}, {"$ref": "#top"}),
    "id": ({"$id": "https://example.com/a/tree"}, {"$ref": "https://example.com/a/tree#"}),
    "relative id": ({"$id": "https://example.com/a/tree"}, {"$ref": "../a/tree"}),
    "id with no scheme": ({"$id": "tree.json"}, {"$ref": "tree.json"}),
    "own scheme": ({"$id": "app://schemas/a/tree"}, {"$ref": "tree"}),
    "urn": ({"$id": "urn:example:tree", "$anchor": "top"}, {"$ref": "#top"}),
    "inner resource": (
        {
            "$id": "https://example.com/tree",
            "$defs": {"inner": {"$id": "inner", "$ref": "#/$defs/up", "$defs": {"up": {"$ref": "tree"}}}},
        },
        {"$ref": "inner"},
    ),
    "dynamic": (
        {
            "$id": "https://example.com/tree",
            "$dynamicAnchor": "node",
            "$defs": {"inner": {"$id": "inner", "$dynamicRef": "#node", "$defs": {"own": {"$dynamicAnchor": "node"}}}},
        },
        {"$ref": "inner"},
    ),
    "recursive": ({"$schema": DRAFT_2019, "$recursiveAnchor": True}, {"$recursiveRef": "#"}),
    "draft 7 anchor": ({"$schema": DRAFT_7, "$id": "#top"}, {"$ref": "#top"}),
    "draft 7 id that a reference hides": ({"$schema": DRAFT_7}, {"$id": "hidden.json", "$ref": "#"}),
    "draft 4 id": ({"$schema": DRAFT_4, "id": "https://example.com/tree"}, {"$ref": "tree"}),
}
ways_back = pytest.mark.parametrize(("top", "back"), WAYS_BACK.values(), ids=WAYS_BACK)


@ways_back
def test_a_loop_on_the_same_value_is_refused(store, top, back):
    for in_place in ({"allOf": [back]}, {"not": back}, {"dependentSchemas": {"a/b": back}}):
        with pytest.raises(InvalidInput, match="without end at #"):
            store.register_schema("loop", top | in_place)


@ways_back
def test_a_tree_is_checked_at_every_level(store, top, back):
    store.register_schema("tree", top | {"type": "object", "properties": {"not": back}})
    assert store.put("a", "k", {"not": {"not": {}}}, schema="tree").version == 1
    with pytest.raises(SchemaViolation):
        store.put("a", "k", {"not": {"not": 1}}, schema="tree")


def test_an_inner_resource_has_pointers_and_anchors_of_its_own(store):
    own = {"text": {"$anchor": "text", "type": "string"}}
    inner = {"$id": "inner", "$defs": own, "allOf": [{"$ref": "#text"}, {"$ref": "#/$defs/text"}]}
    outer = {"inner": inner, "text": {"$anchor": "text", "$ref": "inner"}}
    store.register_schema("text", {"$id": "https://example.com/outer", "$defs": outer, "$ref": "#text"})
    assert store.put("a", "k", "words", schema="text").value == "words"
    with pytest.raises(SchemaViolation):
        store.put("a", "k", 1, schema="text")


def test_an_inner_resource_has_a_draft_of_its_own(store):
    inner = {"$schema": DRAFT_4, "id": "https://example.com/inner", "allOf": [{"$ref": "#"}]}
    with pytest.raises(InvalidInput, match=r"without end at #/\$defs/inner"):
        store.register_schema("loop", {"$ref": inner["id"], "$defs": {"inner": inner}})


def test_a_malformed_address_is_refused_in_our_words(store):
    for wrong in ({"$ref": "https://["}, {"$id": "https://[", "$ref": "other"}):
        with pytest.raises(InvalidInput, match="not usable JSON Schema"):
            store.register_schema("wrong", wrong)
