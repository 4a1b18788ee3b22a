"""The requests that remove content for good."""

from collections.abc import Sequence
from typing import Annotated

from ..log import Log
from ..model.checks import MAX_ITEMS, Rule, check_choice, check_name, check_names
from ..model.errors import InvalidInput
from ..model.filters import all_of, check_filter
from ..model.phrases import Phrase
from ..model.records import Address
from ..model.results import ErasureReceipt, Holdings
from .arguments import Name, Where
from .base import Request

# Not taken by its truth, as other flags are, so that the text "false" erases nothing.
_Certain = Annotated[bool, Rule(lambda flag, name: check_choice(flag, name, (False, True)))]


class _Removal(Request[ErasureReceipt]):
    dry_run: bool = False

    @property
    def is_repeatable(self) -> bool:
        return self.dry_run  # a second run would be harmless, but its receipt would count nothing


class Erase(_Removal, Request[ErasureReceipt], route="POST /erasures", rights=["erase"], is_stamped=True, is_slow=True):
    """Removes memories for good: every version, and all that was derived from them, unless `keep_derived`.

    Name them in one way: by `agent_id` and `key`; by `ids`, `filter` or `session_id`, which must all fit; as
    `everything` in the space; or as a `user`, which adds the spaces below it, and the tokens and consents for them.
    """

    agent_id: Name | None = None
    key: Name | None = None
    ids: Annotated[Sequence[str], Rule(lambda ids, name: check_names(ids, name, MAX_ITEMS))] | None = None
    filter: Where | None = None
    session_id: Name | None = None
    everything: _Certain = False
    user: _Certain = False
    keep_derived: bool = False

    def check(self) -> None:
        if session_id := vars(self).pop("session_id", None):  # engines see only the filter
            vars(self)["filter"] = check_filter(
                all_of(self.filter and self.filter.spec, {"context.session_id": session_id})
            )
        by_key = self.agent_id is not None or self.key is not None
        ways = by_key + (self.ids is not None or self.filter is not None) + self.everything + self.user
        if not ways or (ways == 1 and self.ids is None and self.filter and self.filter.is_vacuous):
            raise InvalidInput(
                "erase_where needs ids, a session_id or a filter that rules something out, which one that is built "
                "from an empty list, an empty text or None does not. To erase everything, use erase_space()."
            )
        if ways > 1 or (by_key and self.dry_run):
            raise InvalidInput(
                "Name what to erase in one way: by agent_id and key, which has no dry run; "
                "by ids, filter or session_id; as everything; or as a user."
            )
        if self.keep_derived and self.ids is None and self.filter is None:
            raise InvalidInput(
                "keep_derived goes with ids, filter or session_id. Leave it out, or name the memory's id."
            )
        for name in ("agent_id", "key") if by_key else ():
            check_name(getattr(self, name), name)

    @property
    def addresses(self) -> Sequence[Address] | None:
        return [(self.agent_id, self.key)] if self.agent_id and self.key else self.ids

    @property
    def is_everything(self) -> bool:
        return self.everything or self.user


class Redact(
    _Removal, Request[ErasureReceipt], route="POST /redactions", rights=["erase", "read"], is_stamped=True, is_slow=True
):
    """Puts `[redacted]` for a phrase wherever the space holds it, in every version and for good."""

    phrase: Annotated[
        str, Rule(lambda text, _: Phrase(text).text, "Found in any letter case. It is stored and logged nowhere.")
    ]


class GetHoldings(Request[Holdings], route="GET /holdings"):
    """What erasing or exporting a user covers beside their own space."""


class RepeatErasures(Request[tuple[ErasureReceipt, int]], space="none", is_stamped=True):
    """Repeats in a restored store the erasures, redactions and revocations of the log that it replaces.

    The result is the receipt, and how many memories were redacted. Run again, it changes nothing.
    """

    replaced: Annotated[Log, Rule(is_local=True)]
