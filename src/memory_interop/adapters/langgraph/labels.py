"""Ids as namespace labels, which cannot hold a period."""

from ..common.spaces import id_text


def to_label(id: object) -> str:
    label = id_text(id, "The id").replace("%", "%25").replace(".", "%2E")
    return "%2A" if label == "*" else label  # alone, it is a wildcard


def from_label(label: str) -> str | None:
    """None if no id gives this label: otherwise two labels would name one space."""
    id = "*" if label == "%2A" else label.replace("%2E", ".").replace("%25", "%")
    return id if to_label(id) == label else None
