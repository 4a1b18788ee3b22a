"""Sample files, saved in the ways that people save them."""

from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
SAVED = [
    ("utf-8", "\n"),
    ("utf-8-sig", "\r\n"),
    ("utf-16", "\r\n"),
    ("utf-16-be", "\n"),
    ("utf-8", "\r"),
    ("utf-32", "\n"),
    ("utf-32-le", "\n"),
    ("utf-32-be", "\n"),
]


def sample(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


def save(path, text, encoding="utf-8", ending="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.replace("\n", ending).encode(encoding))
    return path


def contents(store):
    return [
        (m.space, m.agent_id, m.key, m.value, m.text, m.kind, m.context | {"folder": None}, m.valid_from)
        for space in store.spaces()
        for m in store.space(space).query()
    ]


def values(store):
    return [memory.value for memory in store.query()]
