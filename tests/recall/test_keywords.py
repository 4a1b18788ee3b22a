import pytest

from memory_interop import MemoryStore

TEXTS = {
    "chinese": "我最喜欢的城市是北京。",
    "japanese": "来週、東京でラーメンを食べます",
    "korean": "나는 서울에서 일합니다",
    "thai": "ฉันชอบกินข้าวผัด",
    "hindi": "मुझे किताबें पसंद हैं",
    "russian": "Она живёт в Москве",
    "accents": "Zoë runs a café in Łódź, on the Straße",
    "identifier": "It failed with ERR_CONN_4012 in getUserById",
    "near identifier": "It failed with ERR_CONN_4013",
    "version": "Upgrade to v2.10.3 and mail ops@example.org",
    "cpp": "She writes C++",
    "csharp": "He writes C#",
    "stop words": "To be or not to be",
    "symbols": "Shipped 🚀 => done",
    "structured": {"favourite_tools": ["ripgrep", {"editor": "helix"}], "port": 5432},
}
QUERIES = {
    "北京": "chinese",
    "城": "chinese",
    "ラーメン": "japanese",
    "ﾗｰﾒﾝ": "japanese",
    "東京": "japanese",
    "서울": "korean",
    "ข้าวผัด": "thai",
    "किताबें": "hindi",
    "москве": "russian",
    "zoe": "accents",
    "CAFE\u0301": "accents",
    "lodz": "accents",
    "strasse": "accents",
    "running": "accents",
    "err_conn_4012": "identifier",
    "ERR_CONN_4013?": "near identifier",
    "4012": "identifier",
    "getuserbyid": "identifier",
    "user": "identifier",
    "v2.10.3": "version",
    "(ops@example.org)": "version",
    "c++": "cpp",
    "C#": "csharp",
    "not to be": "stop words",
    "🚀": "symbols",
    "=>": "symbols",
    "helix": "structured",
    "tools": "structured",
    "5432": "structured",
}


@pytest.fixture(scope="module")
def keywords():
    with MemoryStore(":memory:", embedder="none") as store:
        store.put_many({"agent_id": "a", "key": key, "value": value} for key, value in TEXTS.items())
        yield store


@pytest.mark.parametrize("query", QUERIES)
def test_keywords_find_it_first(keywords, query):
    hits = keywords.search(query)
    assert (hits[0].key, hits.degraded) == (QUERIES[query], False)


@pytest.mark.parametrize(
    "query", ["", "  ", '"', "*", "NEAR(xx yy", "'; DROP TABLE events; --", "\\", "\0", "\u0301", "%_"]
)
def test_no_punctuation_is_syntax(keywords, query):
    assert keywords.search(query) == []


def test_a_word_that_a_small_space_has_everywhere_is_still_relevant(open_store):
    store = open_store(embedder="none")
    for detail in ("cost 48 million", "opened in spring", "has six lanes"):
        store.remember(f"The Harbour Bridge {detail}")
    assert len(store.prompt_block("Write about the Harbour Bridge.").memories) == 3


def test_lone_punctuation_does_not_dilute_a_query(keywords):
    assert keywords.search("helix - . , ? ...")[0].score == keywords.search("helix")[0].score
