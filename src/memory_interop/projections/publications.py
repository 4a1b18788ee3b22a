"""The streams that a space has been published to. They cannot be erased from here, so a receipt names them."""

from ..log import Scan
from ..log.pages import scan_all
from ..model.checks import SYSTEM_SPACE
from ..model.names import PUBLICATIONS
from ..model.records import digest_text
from ..model.results import Residue
from .base import Erasure, Projection

_ADVICE = "this space was published there. Publish it again to take out what was erased."


class Publications(Projection):
    def erase(self, erasure: Erasure) -> list[Residue]:
        scan = Scan(self._log.head(SYSTEM_SPACE).moment, [PUBLICATIONS], key_prefix=f"{digest_text(erasure.space)}/")
        places = (record.content()["value"] for record in scan_all(self._log, SYSTEM_SPACE, scan))
        return [Residue(f"{place}: {_ADVICE}", "publication", place) for place in places]
