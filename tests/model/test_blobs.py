from memory_interop.model import readable


def test_blobs_are_found_wherever_a_text_is_cut(monkeypatch):
    text = f"see data:image/png;base64,{'Q1' * 40}== and {'Z9' * 40}\r\n{'Z9' * 40}, é {'a/path/of/words' * 12}"
    for size in range(1, len(text)):
        monkeypatch.setattr(readable, "PIECE", size)
        assert readable.without_blobs(text) == f"see [data] and [data], é {'a/path/of/words' * 12}"
