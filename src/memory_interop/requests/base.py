"""What a request is made of, and the engine that runs one."""

import inspect
import re
from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, Self, TypeVar, dataclass_transform, get_args

from ..log import Log
from ..model.checks import Rule, brief
from ..model.errors import InvalidInput
from ..model.json_form import choices_of, plain

R = TypeVar("R")

REQUIRED: Any = object()
_FLAG = Rule(lambda value, _: bool(value))


class Stamp(NamedTuple):
    """What a view adds to each event that it writes. `actor` is a default; a write's own comes first."""

    source_framework: str | None = None
    actor: str | None = None
    run_id: str | None = None
    subject: str | None = None  # the authenticated caller, set by the server
    import_ids: tuple[str, ...] = ()  # identify the file that is being imported, on each version from it


class Scope(NamedTuple):
    """Where a request runs, and for whom. `space` is empty if none has been chosen."""

    space: str = ""
    also_read: tuple[str, ...] = ()
    stamp: Stamp = Stamp()

    @property
    def read_spaces(self) -> tuple[str, ...]:
        return self.space, *self.also_read


class Field(NamedTuple):
    kind: Any
    rule: Rule
    default: Any
    takes_none: bool


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Arguments:
    """Like a frozen dataclass whose constructor checks each field by the `Rule` in its annotation."""

    fields: ClassVar[dict[str, Field]] = {}
    _defaults: ClassVar[dict[str, Any]]
    _required: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.fields = {name: field for base in cls.__bases__ for name, field in getattr(base, "fields", {}).items()}
        for name, kind in inspect.get_annotations(cls).items():
            if getattr(kind, "__origin__", None) is not ClassVar:
                first, *others = choices_of(kind)
                rule = _FLAG if first is bool else getattr(first, "__metadata__", [None])[-1]
                if not isinstance(rule, Rule):
                    raise TypeError(
                        f"{cls.__name__}.{name} has no check. Use a type of requests/arguments.py, or a Rule."
                    )
                cls.fields[name] = Field(kind, rule, getattr(cls, name, REQUIRED), NoneType in others)
        cls._defaults = {name: field.default for name, field in cls.fields.items()}
        cls._required = [name for name, default in cls._defaults.items() if default is REQUIRED]

    def __init__(self, /, **given: Any) -> None:
        self._fill(given)

    def _fill(self, given: Mapping[str, Any], ignored: str | None = None) -> None:
        """It runs for every call, so a value that is the default costs one look-up."""
        defaults, values = self._defaults, self.__dict__
        for name, value in given.items():
            if value is defaults.get(name, REQUIRED) or name == ignored:
                continue
            if name not in defaults:
                raise InvalidInput(f"Unknown option {brief(name)}. The options are: {', '.join(sorted(defaults))}.")
            _, rule, _, takes_none = self.fields[name]
            values[name] = value if rule.check is None or (value is None and takes_none) else rule.check(value, name)
        for name in self._required:
            if name not in values:
                raise InvalidInput(f"{name} is missing. Give it.")
        self.check()

    def check(self) -> None:
        """Raises InvalidInput if the fields do not go together."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From a method's `locals()`, so that none of its arguments can be forgotten."""
        made = cls.__new__(cls)
        Arguments._fill(made, arguments, ignored="self")
        return made

    @classmethod
    def unchecked(cls, **values: Any) -> Self:
        """From values that have been checked before."""
        made = cls.__new__(cls)
        vars(made).update(values)
        return made

    def but(self, **changes: Any) -> Self:
        """A copy with other values, which are not checked."""
        return self.unchecked(**vars(self) | changes)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form. It leaves out defaults, so that a server of an earlier release takes it."""
        given = ((name, value, self.fields[name]) for name, value in vars(self).items())
        return {name: plain(value) for name, value, f in given if value is not f.default and not f.rule.is_local}

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A request cannot be changed. Make a new one with another {name}.")


class Operation(NamedTuple):
    """What a request's class statement declares.

    - `route`: the method and the path below /v1. With none, only a store on the log itself runs it.
    - `rights`: what a token needs in the space. With none, access refuses it unless it has its own check for it.
    - `for_narrowed`: the result tells nothing of any memory, so a token that reaches part of the space may have it.
    - `answer`: the JSON field that holds the result, unless the result is the whole answer.
    - `space`: whether it takes a space.
    - `is_stamped`, `also_reads`: whether the scope's `stamp`, and its `also_read`, go with it.
    - `is_slow`: a client waits for as long as it takes.
    - `in_query`: though it is a POST, its fields are in the query string.
    - `name`: that of its handlers and its OpenAPI operation. By default the class's, in snake case.
    """

    name: str
    result: Any
    route: str = ""
    rights: Sequence[str] = ()
    for_narrowed: bool = False
    answer: str | None = None
    space: Literal["required", "optional", "none"] = "required"
    is_stamped: bool = False
    also_reads: bool = False
    is_slow: bool = False
    in_query: bool = False
    status: int = 200

    @property
    def has_body(self) -> bool:
        return self.route.startswith("POST") and not self.in_query


class Request(Arguments, Generic[R]):
    """One operation, whose result is an `R`. The keywords of a subclass are its `Operation`."""

    operation: ClassVar[Operation]

    def __init_subclass__(cls, **declared: Any) -> None:
        super().__init_subclass__()
        if declared:
            name = declared.pop("name", None) or re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()
            cls.operation = Operation(name, get_args(vars(cls)["__orig_bases__"][-1])[0], **declared)
            TABLE[name] = cls

    @property
    def is_repeatable(self) -> bool:
        """Whether a client may send it again after it may have arrived."""
        return True


TABLE: dict[str, type[Request[Any]]] = {}


class Engine(Protocol):
    """What stands behind a store: the log itself, a server, or another engine that is limited by a token."""

    @property
    def log(self) -> Log | None:
        """The log, for those who may do anything with it."""

    @property
    def location(self) -> str:
        """The log's name or the server's address, with no password."""

    def run(self, scope: Scope, request: Request[R]) -> R:
        """Safe to call from any thread."""

    def close(self) -> None: ...
