"""What a token allows: rights on the spaces that fit a pattern, perhaps narrowed to part of what they hold."""

import functools
import glob
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Annotated, Any, Literal, Self

from ..model.checks import SYSTEM_SPACE, Kind, Rule, brief, check_kinds, check_name, check_names, check_space
from ..model.errors import InvalidInput, LimitExceeded
from ..model.filters import Filter, both, check_filter
from ..model.json_form import JsonForm
from ..model.records import Record, session_in
from ..model.results import Memory

RIGHTS = ("read", "write", "erase", "admin")
Right = Annotated[str, Rule(wire=Literal[RIGHTS])]

_MAX_NAMES = 100
_MAX_NAME_LENGTH = 256  # the longest that search's index tells apart
_STAR = "\0"  # stands for a wildcard, as no name holds it
_SPECIAL = re.compile(r"\\([\\*])|\*")
_narrowings = attrgetter("agent_ids", "kinds", "session_ids")


@dataclass(frozen=True)
class Grant(JsonForm):
    """`space` is a pattern in which `*` is any text and `\\*` a star. `admin` includes the other rights.

    `agent_ids`, `kinds` and `session_ids` narrow it to the memories that fit all that are given.
    """

    space: str
    rights: Sequence[Right]
    agent_ids: Sequence[str] | None = None
    kinds: Sequence[Kind] | None = None
    session_ids: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if check_name(self.space, "A grant's space") == SYSTEM_SPACE:
            check_space(self.space)
        vars(self).update(
            rights=check_rights(self.rights),
            agent_ids=_check_narrowing(self.agent_ids, "agent_ids"),
            kinds=check_kinds(_check_narrowing(self.kinds, "kinds")),
            session_ids=_check_narrowing(self.session_ids, "session_ids"),
        )
        if "admin" in self.rights and self.is_narrowed:
            raise InvalidInput("admin covers a whole space. Narrow only grants of read, write and erase.")

    @classmethod
    def parse(cls, text: str, **narrowing: Sequence[str] | None) -> Self:
        """From text such as `team/*:read,write`."""
        space, colon, rights = check_name(text, "A grant").rpartition(":")
        if not colon:
            raise InvalidInput(f"The grant {brief(text)} names no rights. Write it like 'alice:read,write'.")
        return cls(space, [right.strip() for right in rights.split(",") if right.strip()], **narrowing)

    @classmethod
    def on(cls, space: str, rights: Sequence[str], **narrowing: Sequence[str] | None) -> Self:
        """A grant on exactly this space, whatever characters its name has."""
        return cls(as_pattern(check_space(space)), rights, **narrowing)

    @classmethod
    def for_user(cls, name: str, rights: Sequence[str]) -> tuple[Self, Self]:
        """The grants on a user's space and on those below it, which are their workspaces: `alice` and `alice/*`."""
        own = cls.on(name, rights)
        return own, cls(f"{own.space}/*", own.rights)

    @classmethod
    def conversation(cls, space: str, session_id: str) -> Self:
        """All that an agent has without consent: reading and writing one session."""
        return cls.on(space, ("read", "write"), session_ids=[session_id])

    @property
    def is_narrowed(self) -> bool:
        return any(_narrowings(self))

    @property
    def only_space(self) -> str | None:
        """The one space that it reaches, unless its pattern has a wildcard."""
        first, *others = _pieces(self.space)
        return None if others else first

    def has(self, right: str) -> bool:
        return right in self.rights or "admin" in self.rights

    def reaches(self, space: str) -> bool:
        return space != SYSTEM_SPACE and _fits(self.space, space)

    def includes(self, other: "Grant") -> bool:
        """Whether it allows all that `other` does."""
        narrowings = zip(_narrowings(self), _narrowings(other), strict=True)
        return (
            _fits(self.space, _STAR.join(_pieces(other.space)))
            and all(map(self.has, other.rights))
            and all(own is None or (its is not None and set(its) <= set(own)) for own, its in narrowings)
        )

    def __str__(self) -> str:
        narrowings = {"agents": self.agent_ids, "kinds": self.kinds, "sessions": self.session_ids}
        limits = "; ".join(f"{name} {', '.join(names)}" for name, names in narrowings.items() if names)
        return f"{self.space}:{','.join(self.rights)}" + (f" ({limits})" if limits else "")


class Reach:
    """The part of one space that some grants cover together. It is false if that is nothing."""

    def __init__(self, grants: Iterable[Grant]) -> None:
        self._grants = list(grants)
        self.is_whole = not all(grant.is_narrowed for grant in self._grants)

    def __bool__(self) -> bool:
        return bool(self._grants)

    @property
    def kinds(self) -> frozenset[str] | None:
        """The only kinds that it covers, or None if it is not narrowed by kind."""
        if any(grant.kinds is None for grant in self._grants):
            return None
        return frozenset(kind for grant in self._grants for kind in grant.kinds or ())

    def covers(self, version: Memory | Record) -> bool:
        """A blanked record has neither kind nor session, so no grant that is narrowed to those covers it."""
        if self.is_whole:
            return True
        session = version.session_id if isinstance(version, Record) else session_in(version.context)
        return any(
            (grant.agent_ids is None or version.agent_id in grant.agent_ids)
            and (grant.kinds is None or version.kind in grant.kinds)
            and (grant.session_ids is None or session in grant.session_ids)
            for grant in self._grants
        )

    def as_filter(self) -> Filter | None:
        if self.is_whole:
            return None
        fields = ({"agent_id": g.agent_ids, "kind": g.kinds, "context.session_id": g.session_ids} for g in self._grants)
        return check_filter({"$or": [{name: {"$in": of} for name, of in part.items() if of} for part in fields]})

    def narrow(self, filter: Filter | None) -> Filter | None:
        return both(self.as_filter(), filter)


def as_pattern(text: str) -> str:
    """The pattern that only this text fits."""
    return re.sub(r"[\\*]", r"\\\g<0>", text)


def check_rights(rights: object) -> tuple[str, ...]:
    names = check_names(rights, "rights") or ()
    if not names or not set(names) <= set(RIGHTS):
        problem = f"Unknown right {brief(min(set(names) - set(RIGHTS)))}" if names else "No right is named"
        raise InvalidInput(f"{problem}. The rights are: {', '.join(RIGHTS)}.")
    return tuple(right for right in RIGHTS if right in names)


def check_grants(grants: Any) -> tuple[Grant, ...]:
    listed = [grants] if isinstance(grants, Grant | str) or not isinstance(grants, Iterable) else grants
    checked = tuple(map(_to_grant, listed))
    if not checked:
        raise InvalidInput("A token needs at least one grant, such as 'alice:read,write'.")
    if len(checked) > _MAX_NAMES:
        raise LimitExceeded(f"A token takes at most {_MAX_NAMES} grants. Use a pattern, such as 'team/*'.")
    Reach(grant for grant in checked if grant.is_narrowed).as_filter()  # refuses more names than a filter can hold
    return checked


def _to_grant(grant: Any) -> Grant:
    if isinstance(grant, Mapping):  # the defaults make a missing field InvalidInput
        return Grant.from_dict({"space": None, "rights": None, **grant})
    return grant if isinstance(grant, Grant) else Grant.parse(grant)


def _check_narrowing(names: object, what: str) -> tuple[str, ...] | None:
    checked = check_names(names, what)
    if checked is not None and not checked:
        raise InvalidInput(f"{what} is empty, so the grant would cover nothing. Name some, or leave it out.")
    if checked and (len(checked) > _MAX_NAMES or max(map(len, checked)) > _MAX_NAME_LENGTH):
        raise LimitExceeded(f"{what} takes at most {_MAX_NAMES} names of {_MAX_NAME_LENGTH} characters. Use fewer.")
    return checked


@functools.lru_cache(maxsize=4096)
def _pieces(pattern: str) -> tuple[str, ...]:
    """The plain text between the wildcards."""
    return tuple(_SPECIAL.sub(lambda special: special[1] or _STAR, pattern).split(_STAR))


@functools.lru_cache(maxsize=4096)
def _fits(pattern: str, text: str) -> bool:
    """`fnmatch` does not backtrack, so no pattern is slow."""
    pieces = _pieces(pattern)
    return text == pieces[0] if len(pieces) == 1 else fnmatchcase(text, "*".join(map(glob.escape, pieces)))
