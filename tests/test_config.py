import inspect
import os
from pathlib import Path

import pytest

from memory_interop import AsyncMemoryStore, InvalidInput, MemoryStore


@pytest.fixture
def config():
    return Path(os.environ["MEMORY_INTEROP_CONFIG"])


def test_arguments_beat_the_environment_which_beats_the_file(config, monkeypatch):
    monkeypatch.delenv("MEMORY_INTEROP_LOCATION")
    config.write_text('location = "beside.db"\nspace = "file"\nembedder = "none"\n')
    store = MemoryStore()
    assert (store.remember("x").space, store.health()["log"]["name"]) == ("file", str(config.parent / "beside.db"))
    monkeypatch.setenv("MEMORY_INTEROP_SPACE", "environment")
    assert MemoryStore().remember("x").space == "environment"
    assert MemoryStore(space="default").remember("x").space == "default"


def test_with_no_settings_agents_meet_in_the_users_data_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("MEMORY_INTEROP_LOCATION")
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    memory = MemoryStore().remember("x")
    assert MemoryStore().get(id=memory.id) == memory
    assert len(list(tmp_path.rglob("memory.db"))) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("locaton = 'x'", "locaton"), ("= broken", "Cannot read"), ("cache_bytes = 'big'", "cache_bytes")],
)
def test_a_wrong_config_file_is_named(config, text, message):
    config.write_text(text)
    with pytest.raises(InvalidInput, match=message):
        MemoryStore()


@pytest.mark.parametrize(
    "settings",
    [{"colection": "x"}, {"backend": "nosuch"}, {"embedder": "nosuch"}, {"fallback": "x"}, {"space": ""}, {"clock": 1}],
)
def test_a_wrong_argument_raises_before_a_file_is_made(location, settings):
    with pytest.raises(InvalidInput):
        MemoryStore(location, **settings)
    assert not os.path.exists(location)


def test_the_async_store_has_every_verb_with_the_same_parameters():
    def verbs(store):
        public = (name for name in dir(store) if not name.startswith("_") and callable(getattr(store, name)))
        parameters = {
            name: inspect.signature(getattr(store, name)).parameters.values() for name in [*public, "__init__"]
        }
        return {name: [(p.name, p.default) for p in found] for name, found in parameters.items()}

    waits_for_nothing = ("view", "require_space")
    assert verbs(AsyncMemoryStore) == {
        name: v for name, v in verbs(MemoryStore).items() if name not in waits_for_nothing
    }


@pytest.mark.parametrize(
    "location",
    [
        "postgresql:/ann:hunter2@localhost/db",
        Path("postgresql://ann:hunter2@localhost/db"),
        "postgres//localhost/db",
        "ann:hunter2@localhost/db",
        "http:localhost",
        "127.0.0.1:8765",
        "sqlite:///memory.db",
    ],
)
def test_a_mistyped_url_does_not_become_a_file(location, tmp_path, monkeypatch):
    (folder := tmp_path / "empty").mkdir()
    monkeypatch.chdir(folder)
    with pytest.raises(InvalidInput, match=r"mistyped URL|path of its file") as raised:
        MemoryStore(location)
    assert ("hunter2" in str(raised.value), list(folder.iterdir())) == (False, [])
    for path in ("./127.0.0.1:8765", "postgres/memory.db", "http.db", "2025-03-01T10:30.db"):
        MemoryStore(path).close()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[memory-interop]\nlocation = 'team.db'", r"Unknown table \[memory-interop\]"),
        ("[location]\npath = 'team.db'", r"Unknown table \[location\]"),
        ("[learning]\nevery = 5\nlocation = 'team.db'", r"'location' is under \[learning\]"),
        ("location = '$NOT_SET_ANYWHERE/team.db'", "NOT_SET_ANYWHERE, which is not set"),
    ],
)
def test_a_setting_that_would_be_passed_over_is_refused(config, text, message):
    config.write_text(text)
    with pytest.raises(InvalidInput, match=message):
        MemoryStore()


@pytest.mark.parametrize("variable", ["$FOLDER", "${FOLDER}", "${env:FOLDER}", "%FOLDER%"])
def test_a_variable_in_a_path_is_filled_in(config, monkeypatch, tmp_path, variable):
    monkeypatch.delenv("MEMORY_INTEROP_LOCATION")
    monkeypatch.setenv("FOLDER", str(tmp_path))
    config.write_text(f"location = '{variable}/team.db'")
    for store in (MemoryStore(), MemoryStore(f"{variable}/team.db")):
        assert store.health()["log"]["name"] == str(tmp_path / "team.db")


def test_a_store_in_a_folder_named_like_a_variable_is_still_found(config, monkeypatch):
    monkeypatch.delenv("MEMORY_INTEROP_LOCATION")
    memory = MemoryStore(config.parent / "$HOME" / "team.db").remember("x")
    config.write_text("location = '$HOME/team.db'")
    assert MemoryStore().get(id=memory.id) == memory
