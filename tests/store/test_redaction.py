"""Taking a phrase out, and erasures that spare what is not theirs. Every log and the remote store run these."""

import pytest

from memory_interop import InvalidInput

ADDRESS = "12 Harbour Row"


def texts(memories):
    return [memory.text for memory in memories]


def everything(store):
    return repr([event.to_dict() for event in store.replay()]).lower()


def test_a_phrase_goes_from_every_part_and_version_and_the_rest_stays(store):
    first = store.put(
        "crm", f"home/{ADDRESS}", {"street": ADDRESS.upper(), ADDRESS: [1, "by the sea"]}, {"note": f"see {ADDRESS}"},
        vector=[1.0, 0.0],
    )  # fmt: skip
    store.put("crm", first.key, f"Dana left {ADDRESS.lower()} in May")
    store.touch(id=first.id, ttl=60)
    gone = store.remember(f"Deliver to {ADDRESS}")
    store.delete(id=gone.id)
    other = store.remember("Dana likes tea")
    store.space("bob").remember(f"Bob visits {ADDRESS}")

    preview = store.redact(ADDRESS, dry_run=True)
    assert (preview.ids, preview.complete) == ((first.id, gone.id), False)
    assert "harbour" in everything(store)
    assert store.redact(ADDRESS).ids == preview.ids

    assert "harbour" not in everything(store)
    now, then = store.get("crm", "home/[redacted]"), store.get(id=first.id, as_of=1, with_vector=True)
    assert (now.id, now.version, now.value, now.context) == (
        first.id, 2, "Dana left [redacted] in May", {"note": "see [redacted]"},
    )  # fmt: skip
    assert now.expires_at is not None
    assert then.value == {"street": "[redacted]", "[redacted]": [1, "by the sea"]}
    assert then.vector != [1.0, 0.0]
    assert (store.get(id=gone.id), store.get(id=other.id)) == (None, other)
    assert store.space("bob").count({"text": {"$contains": ADDRESS}}) == 1
    assert store.redact(ADDRESS).count == store.redact("redacted").count == 0
    assert store.correct(now, "Dana moved").version == 3


def test_a_warm_index_in_another_handle_ranks_as_if_it_had_never_seen_the_phrase(open_store):
    store, warm = open_store(), open_store()
    fresh = store.space("fresh")
    for view, place in ((store, ADDRESS), (fresh, "[redacted]")):
        view.put_many(
            {"agent_id": "a", "key": str(n), "value": f"Dana note {n} {place * (n % 50 == 0)}"} for n in range(260)
        )
    assert ADDRESS in warm.search("harbour")[0].text
    assert store.redact(ADDRESS).count == 6
    for query in ("harbour row", "Dana redacted"):
        ranked = [[(hit.text, hit.score) for hit in view.search(query)] for view in (warm, open_store(), fresh)]
        assert ranked[0] == ranked[1] == ranked[2]


def test_keys_that_differ_only_in_the_phrase_stay_apart(store):
    ids = [store.put("a", key, number).id for number, key in enumerate(("at Harbour", "at HARBOUR", "at [redacted]"))]
    store.redact("harbour")
    assert [(store.get(id=id).key, store.get(id=id).value) for id in ids] == [
        ("at [redacted]-2", 0), ("at [redacted]-3", 1), ("at [redacted]", 2),
    ]  # fmt: skip


def test_a_name_that_has_to_stay_is_in_the_receipt_and_the_phrase_is_not(store):
    [message] = store.add_messages([{"role": "user", "content": "I am Quentin"}], session_id="quentin-1")
    receipt = store.redact("Quentin")
    assert texts(store.query({"context.session_id": "quentin-1"})) == ["I am [redacted]"]
    [left] = [place for place in receipt.pending if place.kind == "names"]
    assert message.id in left
    assert "quentin" not in repr(receipt).lower()


def test_a_resend_or_a_retry_does_not_bring_the_phrase_back(store):
    said = [{"role": "user", "content": f"I live at {ADDRESS}"}, {"role": "assistant", "content": "Noted"}]
    store.add_messages(said, session_id="s")
    store.put("a", "k", ADDRESS, idempotency_key="once")
    store.redact(ADDRESS)
    assert store.put("a", "k", ADDRESS, idempotency_key="once").value == "[redacted]"
    assert texts(store.add_messages([*said, {"role": "user", "content": "Thanks"}], session_id="s")) == ["Thanks"]
    assert "harbour" not in everything(store)


@pytest.mark.parametrize("phrase", ["", "  ", "...", None, 12])
def test_a_phrase_needs_words(store, phrase):
    with pytest.raises(InvalidInput, match="phrase"):
        store.redact(phrase)


def moved(store):
    """A fact whose two versions each come from a message."""
    berlin, lisbon = (
        store.add_messages([{"role": "user", "content": text}], session_id=text[-6:])[0]
        for text in ("I live in Berlin", "I moved to Lisbon")
    )
    first = store.put("a", "home", "The user lives in Berlin", derived_from=[berlin])
    return berlin, lisbon, first, store.put("a", "home", "The user lives in Lisbon", derived_from=[lisbon])


@pytest.mark.parametrize("how", ["source", "filter"])
def test_a_later_version_with_its_own_source_is_spared(store, how):
    berlin, lisbon, old, new = moved(store)
    from_old, from_new = (store.remember(f"Trip {fact.version}", derived_from=[fact]) for fact in (old, new))
    assert store.search("Berlin", as_of=old.position)
    chosen = {"ids": [berlin.id]} if how == "source" else {"filter": {"text": {"$contains": "Berlin"}}}
    for dry_run in (True, False):
        receipt = store.erase_where(**chosen, dry_run=dry_run)
        assert (set(receipt.ids), receipt.trimmed) == ({berlin.id, from_old.id}, (new.id,))
    assert "berlin" not in everything(store)
    assert store.get("a", "home") == store.get(id=new.id, as_of=new.position) == new
    assert store.get(id=new.id, as_of=old.position) is None
    assert texts(store.search("Berlin", as_of=old.position)) == ["I moved to Lisbon"]
    assert store.search("user lives")[0].id == new.id
    assert set(store.erase(id=lisbon.id).ids) == {lisbon.id, new.id, from_new.id}
    assert "lisbon" not in everything(store)


def test_the_current_version_is_spared_when_a_back_fill_goes(store, clock):
    lisbon, berlin = store.remember("I moved to Lisbon"), store.remember("I live in Berlin")
    fact = store.put("a", "home", "Lives in Lisbon", derived_from=[lisbon])
    trip = store.remember("Trip", derived_from=[fact])
    store.put("a", "home", "Lives in Berlin", derived_from=[berlin], valid_from="2020-01-01T00:00:00Z")
    receipt = store.erase(id=berlin.id)
    assert (receipt.ids, receipt.trimmed) == ((berlin.id,), (fact.id,))
    assert "berlin" not in everything(store)
    assert (store.get("a", "home").text, store.get("a", "home").valid_from) == (fact.text, fact.valid_from)
    assert set(store.erase(id=lisbon.id).ids) == {lisbon.id, fact.id, trip.id}


def test_a_later_version_that_rests_on_the_erased_one_is_not_spared(store):
    source, other = store.remember("I live in Berlin"), store.remember("I like it")
    facts = [store.put("a", key, "Lives in Berlin", derived_from=[source]) for key in ("corrected", "both", "longer")]
    store.correct(facts[0], "Lives in the capital")
    store.put("a", "both", "Happy in the capital", derived_from=[source, other])
    store.put("a", "longer", "Lives in Berlin and likes it", derived_from=[other])
    assert store.erase(id=source.id).trimmed == ()
    assert store.query() == [other]


def test_what_was_derived_can_be_kept_and_taken_later(store):
    source = store.remember("I live in Berlin")
    fact = store.remember("Lives in Berlin", derived_from=[source])
    assert store.erase_where(ids=[source.id], keep_derived=True).ids == (source.id,)
    assert store.query() == [fact]
    assert store.erase(id=source.id).ids == (fact.id,)


@pytest.mark.parametrize(
    "filter",
    [
        {"id": {"$nin": []}},
        {"id": {"$ne": None}},
        {"context.user": {"$nin": [None, ""]}},
        {"text": {"$contains": ""}},
        {"key": {"$exists": True}},
        {"key": {"$gte": ""}},
        {"key_regex": ".*"},
        {"id": {"$not": {"$in": []}}},
        {"$not": {"id": {"$in": []}}},
        {"$not": {"$or": []}},
        {"$or": [{"key": "other"}, {"$and": [{"id": {"$nin": []}}, {"key_prefix": ""}]}]},
    ],
)
def test_a_filter_that_rules_nothing_out_erases_nothing(store, filter):
    store.put("a", "k", "kept")
    assert store.count(filter) == 1
    with pytest.raises(InvalidInput, match="erase_space"):
        store.erase_where(filter)
    assert store.erase_where({"$and": [filter, {"agent_id": "a"}]}).count == 1


def test_a_space_names_the_workspaces_that_it_leaves_and_a_user_takes_them(store):
    alice, shop, alicia = store.space("alice"), store.space("alice/home/shop"), store.space("alicia")
    for view in (alice, shop, alicia):
        view.remember("On parental leave")
    [left] = [place for place in alice.erase_space().pending if place.kind == "workspaces"]
    assert "'alice/home/shop'" in left
    assert (alice.erase_user(dry_run=True).count, shop.count()) == (1, 1)
    assert alice.erase_user().count == 1
    assert (shop.count(), alicia.count()) == (0, 1)
    assert "workspaces" not in {place.kind for place in alice.erase_space().pending}
