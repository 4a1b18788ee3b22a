"""One space at one moment, ranked for one query: what a search or a block chooses from."""

from dataclasses import dataclass
from typing import NamedTuple

from ..log import Head
from ..model.filters import Filter
from ..model.times import Moment
from ..requests.reads import Search
from .arrays import Mask
from .index.space_index import View
from .ranking.comparer import Comparer
from .ranking.picker import Picker
from .ranking.scores import Ranking


class Source(NamedTuple):
    """A search of one space, at a moment of a log that has reached `head`.

    `within` is all that the caller may see: nothing else affects a score.
    """

    space: str
    search: Search
    head: Head
    at: Moment
    within: Filter | None = None


@dataclass(frozen=True)
class Scene:
    """`allowed` rows may be shown, as far as the index can tell. `found` ones also have something to be ranked by."""

    view: View
    allowed: Mask
    found: Mask
    ranking: Ranking
    picker: Picker
    comparer: Comparer | None
    legible: Mask | None  # the rows whose cosine means something, if not all
