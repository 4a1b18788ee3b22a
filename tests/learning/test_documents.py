import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory_interop import InvalidInput
from memory_interop.learning import DocumentReport, add_document, remove_document
from memory_interop.transfer import import_file
from memory_interop.transfer.sections import chunks

GUIDE = """\
---
owner: ops
---
# Guide

## Deploy the *app*

Run the pipeline.

```sh
# not a heading

make deploy
```

Rollback
--------

Use the previous image.

## Empty
"""
PAGE = """<html><head><title>Tab</title><style>p {}</style></head><body><nav><h2>Menu</h2></nav>
<h1>Guide<a href="#">¶</a></h1><p>Fish &amp;
  <b>chips</b><script>var x = "<h2>no</h2>"</script><h2><div>Steps</div></h2><ul><li>One<li>Two</ul>
<pre>a
  b</pre><table><tr><th>Name<th>Port</tr><tr><td>web</td><td>80</td></tr></table></body></html>"""


def sections(store):
    return [(memory.context["section"], memory.value) for memory in store.query(kinds=["document"])]


def test_markdown_is_chunked_along_headings_cited_and_searched_on_request(store):
    add_document(store, text=GUIDE, source="wiki/guide.md")
    assert sections(store) == [
        ("", "owner: ops"),
        ("Guide > Deploy the app", "Run the pipeline.\n\n```sh\n# not a heading\n\nmake deploy\n```"),
        ("Guide > Rollback", "Use the previous image."),
        ("Guide > Empty", "Empty"),
    ]
    assert (store.search("rollback"), store.prompt_block("rollback")) == ([], "")
    assert store.search("rollback", kinds=["document"])[0].context["source"] == "wiki/guide.md"
    assert "[guide.md > Guide > Rollback] Use the previous" in store.prompt_block("rollback", kinds=["document"])


def test_html_keeps_what_a_reader_sees(store):
    add_document(store, text=PAGE, source="https://example.org/guide.html")
    assert sections(store) == [
        ("Guide", "Fish & chips"),
        ("Guide > Steps", "- One\n- Two\n\na\n  b\n\n| Name | Port\n| web | 80"),
    ]


@pytest.mark.parametrize("start", ["<div><nav>menu</div>", "<svg/><![odd[ x ]]>", "</nav></div><br>"])
def test_broken_html_loses_no_text(start):
    assert list(chunks(f"{start}<h2><p>Title</p></h2><p>text", "html", 100)) == [(("Title",), "text", "")]


@settings(max_examples=100, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["word", "x" * 130, " ", ". ", "\n", "\n\n", "- ", "```", "[a]: b", "漢" * 40, "    "]))
)
def test_chunks_fit_and_lose_nothing(parts):
    text = "".join(parts)
    for format in ("text", "markdown"):
        found = list(chunks(text, format, 100))
        assert all(0 < len(chunk.text) <= 100 for chunk in found)
        if not any(chunk.headings for chunk in found):
            assert "".join("".join(chunk.text for chunk in found).split()) == "".join(text.split())


def test_a_changed_file_replaces_only_what_changed(store, tmp_path, monkeypatch):
    file = tmp_path / "guide.md"
    file.write_text(GUIDE, encoding="utf-16", newline="\r\n")
    assert add_document(store, file) == DocumentReport(str(file), added=4)
    before = store.head()
    monkeypatch.chdir(tmp_path)
    assert (add_document(store, "guide.md").unchanged, store.head()) == (4, before)
    file.write_text(GUIDE.replace("previous", "last").replace("## Empty", "## New\ntext"))
    assert add_document(store, file) == DocumentReport(str(file), added=1, changed=1, removed=1, unchanged=2)
    assert "previous" not in str(sections(store))
    assert "previous" in store.search("rollback", kinds=["document"], as_of=before)[0].text
    assert (remove_document(store, "guide.md"), sections(store)) == (4, [])


def test_two_writers_of_one_source_leave_no_mixture(store, open_store, monkeypatch):
    other, write = open_store(), store.engine.batch

    def interfere(*arguments):
        monkeypatch.setattr(store.engine, "batch", write)
        add_document(other, text="# Theirs\nx", source="s")
        return write(*arguments)

    monkeypatch.setattr(store.engine, "batch", interfere)
    add_document(store, text="# Ours\ny", source="s")
    assert sections(store) == [("Ours", "y")]


def test_the_import_command_takes_files_and_folders(store, cli, tmp_path):
    folder = tmp_path / "wiki"
    files = {"README.md": "# A\none", "sub/README.md": "# A\ntwo", "page.HTML": "<p>three", "notes.txt": "# four"}
    for name, text in (files | {".git/x.md": "hidden", "chat.txt": '{"text": "a fact"}', "logo.png": "\0"}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    assert json.loads(cli("import", folder, "--json")[1])["added"] == 4
    assert sorted(value for _, value in sections(store)) == ["# four", "one", "three", "two"]
    (folder / "README.md").write_text("# B\none")
    assert "Added 1; skipped 0 that the store already knew. Removed 1" in cli("import", folder / "README.md")[1]
    import_file(store, folder / "chat.txt")
    assert [memory.text for memory in store.query(kinds=["semantic"])] == ["a fact"]
    (folder / "z.md").write_bytes(b"caf\xe9")
    code, _, notes = cli("import", folder, "--space", "other")
    assert (code, "z.md, line 1" in notes, store.space("other").head()) == (2, True, 0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"text": "x"},
        {"path": "absent.md"},
        {"path": 5},
        {"path": "."},
        {"text": "x", "source": "s", "format": "pdf"},
    ],
)
def test_bad_input_is_refused(store, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput):
        add_document(store, **options)


@pytest.mark.parametrize(("source", "removed", "left"), [(None, 1, ["new.md"]), ("wiki", 0, ["old.md", "new.md"])])
def test_a_file_that_left_its_folder_is_named_and_not_cited_again(store, tmp_path, source, removed, left):
    for folder in ("docs", "docs-2"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "old.md").write_text(f"Roll back the {folder}.")
    import_file(store, tmp_path / "docs-2")
    import_file(store, folder := tmp_path / "docs", source=source)
    (tmp_path / "docs-2/old.md").unlink()
    (folder / "old.md").rename(folder / "new.md")
    for dry_run in (True, False):
        report = import_file(store, folder, source=source, dry_run=dry_run)
        assert (report.removed, ["old.md" in note for note in report.notes]) == (removed, [True])
    assert [Path(chunk.context["source"]).name for chunk in store.query()] == ["old.md", *left]
