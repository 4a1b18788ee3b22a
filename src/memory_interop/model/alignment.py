"""Lines a transcript up with the stored session, to tell what is resent from what is new.

Equal words alone prove nothing, since people repeat themselves. Messages count as resent only where they repeat the
session's start, its end or a long stretch of it. Where they may be either, it raises.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple, TypeAlias

from .errors import InvalidInput
from .readable import INSTRUCTION_ROLES, USER_ROLES

Pairs: TypeAlias = dict[int, int]
"""For messages of the list, by index and in order, the places of the stored ones that they equal."""

_LONG = 4  # so many messages in a row are not the same by chance


class Said(NamedTuple):
    """A message, sent or stored. Of an erased one the `signature` is None."""

    role: str | None
    signature: str | None
    id: str | None = None
    timestamp: int | None = None
    is_own: bool = True  # by the agent that sends the list
    is_taken_back: Callable[[], bool] = lambda: False  # deleted, corrected, redacted or erased
    is_recognisable: bool = False  # erased, but known by its id or when it is sent with its neighbour


def already_stored(sent: Sequence[Said], stored: Sequence[Said], is_history: bool) -> set[int]:
    """The indexes of the messages that the session has, or had. `is_history`: the caller knows that it resends."""
    return _Alignment(sent, stored, is_history).known() if sent and stored else set()


class _Alignment:
    def __init__(self, sent: Sequence[Said], stored: Sequence[Said], is_history: bool) -> None:
        self.sent, self.stored, self.is_history = sent, stored, is_history
        # Instructions are often rewritten at each turn, in front of an unchanged history.
        self.lead = next((index for index, said in enumerate(sent) if said.role not in INSTRUCTION_ROLES), 0)
        self.body = range(self.lead, len(sent))
        self.has_turns = any(sent[index].role in USER_ROLES for index in self.body[1:])
        # An id or a time tells equal words apart, if both sides have one.
        by_id, by_time = any(said.id for said in sent), any(said.timestamp for said in sent)
        self.stored_keys = [(s.signature, s.id if by_id else None, s.timestamp if by_time else None) for s in stored]
        self.places = defaultdict[object, list[int]](list)
        for place, key in enumerate(self.stored_keys):
            self.places[key].append(place)
        self.keys = [self._key_of(said) for said in sent]
        in_body = set(self.keys[self.lead :])
        self.visible = [
            place
            for place, said in enumerate(stored)
            if said.signature and (said.role not in INSTRUCTION_ROLES or self.stored_keys[place] in in_body)
        ]

    def known(self) -> set[int]:
        pairs = self._pairs()
        if pairs and (self.is_history or self._is_resend(pairs)):
            end, place = next(reversed(pairs.items()))
            erased = self._in_erased_places(pairs, end)
            roles = {said.role for said in self.stored if not said.signature}
            erased |= {index for index in range(self.lead) if self.sent[index].role in roles}
            known = {index for index in range(end + 1) if self.keys[index] or index in erased}
            if not self.stored[0].signature and self.stored[0].role == self.sent[self.lead].role:
                erased.add(self.lead)  # a history may keep its first message and lose its middle
        else:
            place, erased = -1, self._in_erased_places({}, len(self.sent)) | self._like_the_erased_end()
            known = set() if self.visible else {index for index in range(self.lead) if self.keys[index]}
        new = [index for index in self.body if index not in known and self.sent[index].id is None]
        for index in erased.intersection(new):
            raise _cannot_tell(index, "stands where an erased message was")
        for key, index in {self.keys[index]: index for index in new}.items():
            if key and any(at > place and self.stored[at].is_taken_back() for at in self.places[key]):
                raise _cannot_tell(index, "repeats a message that was deleted, changed or erased")
        return known

    def _key_of(self, said: Said) -> tuple[object, ...] | None:
        keys = ((said.signature, id, time) for id in (said.id, None) for time in (said.timestamp, None))
        return next((key for key in keys if key in self.places), None)

    def _pairs(self) -> Pairs:
        """The list's start on the session's end, unless it fits better with stored messages left out."""
        indexes, scattered, place = [index for index in self.body if self.keys[index]], Pairs(), -1
        for index in indexes:
            places = self.places[self.keys[index]]
            if (at := bisect_left(places, place + 1)) < len(places):
                scattered[index] = place = places[at]
        ranks = [bisect_left(self.visible, place) for place in scattered.values()]
        jumps = sum(after > before + 1 for before, after in pairwise([*ranks, len(self.visible)]))
        size = _overlap([self.stored_keys[place] for place in self.visible], [self.keys[index] for index in indexes])
        fits_the_end = size and size >= len(scattered) - 2 * jumps
        pairs = dict(zip(indexes, self.visible[-size:], strict=False)) if fits_the_end else scattered
        if self.is_history:
            return max(pairs, scattered, key=len)
        # A last one that follows something new is the same by chance.
        erased = self._in_erased_places(pairs, len(self.sent))
        while len(pairs) > 1 and (before := next(reversed(pairs)) - 1) not in erased and not self.keys[before]:
            pairs.popitem()
        return pairs

    def _is_resend(self, pairs: Pairs) -> bool:
        (first, start), (last, end) = next(iter(pairs.items())), next(reversed(pairs.items()))
        between = set(range(start, end)).difference(pairs.values())
        if not self.has_turns and any(self.stored[place].role in USER_ROLES for place in between):
            return False  # one turn is not made of two
        erased = self._in_erased_places(pairs, last)
        unknown = [index for index in range(self.lead, last) if not self.keys[index] and index not in erased]
        later = [self.stored[place] for place in self.visible if place > end]
        opens, adds = not unknown or unknown[0] > first, last < len(self.sent) - 1
        from_the_start = opens and start == self.visible[0]
        to_the_end = not later or (self.has_turns and self.stored[end].is_own and not any(s.is_own for s in later))
        in_a_row = groupby((index for index in self.body if index not in erased), pairs.__contains__)
        longest = max(len(list(run)) for is_paired, run in in_a_row if is_paired)
        is_named = not unknown and all(any(self.stored_keys[place][1:]) for place in pairs.values())
        if is_named or (longest >= _LONG and (opens or to_the_end)):
            return True
        if from_the_start and self.has_turns and len(pairs) > 1:
            return True
        # A summary may stand in front, but a user's new words make the rest the answer to those.
        if to_the_end and all(index < first and self.sent[index].role not in USER_ROLES for index in unknown):
            is_bare = len(pairs) == 1 and first > self.lead
            is_gone = not self.has_turns and all(self.stored[place].is_taken_back() for place in pairs.values())
            if (adds or from_the_start or (unknown and len(pairs) > 2)) and not (is_bare or is_gone):
                return True
        elif not (
            (from_the_start and not unknown and not adds)
            or (self.has_turns and longest > 1 and (opens or to_the_end or longest >= _LONG))
        ):
            return False
        raise _cannot_tell(first, "repeats a message of the session")

    def _in_erased_places(self, pairs: Pairs, last: int) -> set[int]:
        """The unknown messages, and those after `last`, that have the role and a neighbour of an erased one."""
        if all(said.signature for said in self.stored):
            return set()
        found = set()
        for step in (1, -1):
            beside = self._erased_beside(step)
            room = Counter[tuple[str | None, bool]]()
            for index in self.body[::step]:
                role = self.sent[index].role
                if self.keys[index] and index <= last:
                    room = beside.get(pairs.get(index, self.keys[index]), Counter()).copy()
                    continue
                # Sent with its neighbour, a recognisable one would have been recognised.
                is_alone = index + step not in self.body and index - step not in found and index - step in pairs
                for kind in [(role, False), (role, True)] if is_alone or (pairs and index < last) else [(role, False)]:
                    if room[kind]:
                        room[kind] -= 1
                        found.add(index)
                        break
        return found

    def _erased_beside(self, step: int) -> dict[object, Counter[tuple[str | None, bool]]]:
        """The erased messages that directly follow a stored one (or precede it), by its place and by its key."""
        beside = defaultdict[object, Counter[tuple[str | None, bool]]](Counter)
        visible, neighbour = set(self.visible), None
        for place in range(len(self.stored))[::step]:
            said = self.stored[place]
            if place in visible:
                neighbour = place
            elif not said.signature and neighbour is not None:
                for name in (neighbour, self.stored_keys[neighbour]):
                    beside[name][said.role, said.is_recognisable] += 1
        return beside

    def _like_the_erased_end(self) -> set[int]:
        """With no neighbour to go by: the list's first message, if the session's erased end starts with its role."""
        end = self.stored[self.visible[-1] + 1 if self.visible else 0 :]
        roles = {said.role for said in end if not said.signature and not said.is_recognisable}
        return {self.lead} if self.sent[self.lead].role in roles else set()


def _overlap(before: Sequence[object], after: Sequence[object]) -> int:
    """The length of the longest end of `before` that starts `after`. Knuth, Morris and Pratt's table finds it."""
    items, table = [*after, object(), *before[-len(after) :]], [0]
    for item in items[1:]:
        size = table[-1]
        while size and item != items[size]:
            size = table[size - 1]
        table.append(size + (item == items[size]))
    return table[-1]


def _cannot_tell(index: int, reason: str) -> InvalidInput:
    return InvalidInput(
        f"Message {index + 1} has no id and {reason}, so it may be resent or new. Nothing was stored. "
        "Send only the new messages, with add_messages(..., mode='append'). Messages with ids are always told apart."
    )
