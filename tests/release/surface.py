"""What the user docs show, as a set of facts about each name. `python -m tests.release.surface` records additions."""

import ast
import asyncio
import dataclasses
import inspect
import json
import re
import tomllib
import typing
from importlib import import_module
from pathlib import Path

import typer

import memory_interop
from memory_interop import MemoryStore
from memory_interop.adapters import Adapter
from memory_interop.cli import app
from memory_interop.config import Settings
from memory_interop.requests.base import REQUIRED, Arguments
from memory_interop.server import create_app
from memory_interop.server.mcp.tools import build_server

SNAPSHOT = Path(__file__).with_name("surface.txt")
ROOT = Path(__file__).parents[2]
SOURCE = Path(memory_interop.__file__).parent
NEEDS = "needs "
"""Starts a fact that binds the caller. Unlike the others, it may go but may not come."""

_PACKAGES = "schemas adapters audit learning transfer testing recall backends log server server.access server.oidc"
# The other data classes are results. Their constructors are not public, so that they can gain fields.
_BUILT_BY_USERS = """
    Candidate Capabilities Derived Field Grant Head MemorySchema OpenAICompatible ReadRecord Record Ref Retention Terms
"""
_VARIABLE = r"MEMORY_INTEROP_\w*"
_PROTOCOLS = ("__enter__", "__aenter__", "__iter__", "__call__")


def current():
    return {**python(), **commands(typer.main.get_command(app), "memory-interop"), **routes(), **tools(), **package()}


def user_docs(root=ROOT):
    pages = [root / "README.md", *root.glob("docs/**/*.md"), *root.glob("examples/**/*.md")]
    pages = [page.read_text() for page in pages if page.name != "architecture.md"]
    code = (part for page in pages for part in re.findall(r"```.*?```|`[^`]+`", page, re.DOTALL))
    return "\n".join([*code, *(file.read_text() for file in root.glob("examples/**/*.py"))])


def promised(surface):
    """What the pages name, and what the generated reference shows."""
    handler = tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["plugins"]["mkdocstrings"]["handlers"]
    hidden = re.compile("|".join(rule.removeprefix("!") for rule in handler["python"]["options"]["filters"]))
    pages = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
    modules = set(re.findall(r"^::: (\S+)", pages, re.MULTILINE))
    referenced = {
        name: {fact for fact in facts if not hidden.search(fact.removeprefix("."))}
        for name, facts in surface.items()
        if re.sub(r"(\.[A-Z]\w*)?\.\w+$", "", name) in modules and not hidden.search(name.rpartition(".")[2])
    }
    return joined(shown(surface, user_docs()), referenced)


def joined(first, second):
    return {name: first.get(name, set()) | second.get(name, set()) for name in first.keys() | second.keys()}


def shown(surface, docs):
    """The part that the docs' code names. Commands, routes and MCP tools count whole: each describes itself."""
    words = set(re.findall(r"\w+", docs)) | set(re.findall(r"[\w+-]+", docs)) | set(_PROTOCOLS)

    def is_shown(fact):
        return fact.startswith((NEEDS, "is ", "async", "*")) or re.match(r"\.?([\w+-]+)", fact)[1] in words

    whole = {name: facts for name, facts in surface.items() if name.startswith(("command ", "route ", "tool "))}
    listed = ("extras", "settings", "variables", "plugins ")
    facts = {name: set(filter(is_shown, facts)) for name, facts in surface.items()}
    # A result's class stands for the fields that the docs show, even where they do not name it.
    results = {name for name in surface if any(fact.startswith(".") for fact in facts[name])}
    named = (
        name for name in surface if name.startswith(listed) or name in results or re.split("[. ]", name)[-1] in words
    )
    return {name: facts[name] for name in named} | whole


def breaks(before, now):
    """What would stop a program that was written against `before`."""
    found = []
    for name, facts in before.items():
        if name not in now:
            found.append(f"{name} is gone")
            continue
        found += [f"{name} lost {fact}" for fact in sorted(facts - now[name]) if not fact.startswith(NEEDS)]
        found += [f"{name} now {fact}" for fact in sorted(now[name] - facts) if fact.startswith(NEEDS)]
    return found


def load():
    lines = (line.partition(" :: ") for line in SNAPSHOT.read_text().splitlines())
    return {name: set(filter(None, facts.split(" | "))) for name, _, facts in lines}


def python():
    adapters = [f"adapters.{file.parent.name}" for file in SOURCE.glob("adapters/*/__init__.py")]
    surface, described = {}, set()
    for part in ("", *_PACKAGES.split(), *sorted(adapters)):
        module = f"memory_interop.{part}".rstrip(".")
        for name in _exports(SOURCE.joinpath(*part.split("."))):
            # What a framework's own package exports may need that framework, so only its name is held.
            item = None if part in adapters else getattr(import_module(module), name)
            surface |= _described(f"{module}.{name}", item, described)
    for module, names in re.findall(r"from (memory_interop[\w.]*) import ([\w, ]+)", user_docs()):
        for name in re.findall(r"\w+", names) if module.startswith("memory_interop.requests") else ():
            surface |= _described(f"{module}.{name}", getattr(import_module(module), name), described)
    for returned in _returned_classes(described):
        surface |= _members(f"(returned) {returned.__name__}", returned, set())
    return surface


def _exports(path):
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    assignments = (node for node in ast.parse(file.read_text()).body if isinstance(node, ast.Assign))
    lists = [node.value for node in assignments if ast.unparse(node.targets[0]) == "__all__"]
    return ast.literal_eval(lists[0]) if lists else []


def _described(name, item, described):
    if not (inspect.isclass(item) or inspect.isroutine(item)):
        return {name: set()}
    described.add(item)
    if not inspect.isclass(item):
        return {name: _parameters(item)}
    if issubclass(item, Arguments):
        inputs = (_input(name, field.default is REQUIRED, field.default) for name, field in item.fields.items())
        return {name: set().union(*inputs)}
    bases = item.__mro__[1:-1]
    facts = {f"is {base.__name__}" for base in bases if base.__module__ == "builtins" or _is_exported(base)}
    if typing.Protocol in item.__mro__:  # its users write these members, so one more would break them
        facts |= {NEEDS + member for member in dir(item) if not member.startswith("_")}
    elif item.__name__ in _BUILT_BY_USERS.split() or _has_own_constructor(item):
        facts |= _parameters(item)
    members = _members(name, item, described)
    return members | {name: facts | members[name]}


def _has_own_constructor(cls):
    return inspect.isfunction(cls.__init__) and not dataclasses.is_dataclass(cls)


def _members(name, cls, described):
    surface = {name: set()}
    ours = [base for base in cls.__mro__ if base.__module__.startswith("memory_interop")]
    if cls is not Adapter and issubclass(cls, Adapter):  # its verbs are listed once, for Adapter
        ours = []
    for owner in [cls, *(base for base in ours if not _is_exported(base))]:
        members = [*vars(owner), *inspect.get_annotations(owner), *_attributes(owner)]
        for member in members:
            if member in _PROTOCOLS or not member.startswith(("_", "test_")):
                surface[name].add(f".{member}")
                if inspect.isroutine(method := getattr(cls, member, None)):
                    surface |= _described(f"{name}.{member}", method, described)
    return surface


def _is_exported(cls):
    return cls.__name__ in memory_interop.__all__


def _attributes(cls):
    """Those that its constructor sets."""
    if not _has_own_constructor(cls):
        return []
    nodes = ast.walk(ast.parse(inspect.getsource(cls)))
    stored = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    return [node.attr for node in stored if ast.unparse(node.value) == "self"]


def _returned_classes(described):
    """Classes that users meet without importing them, such as a batch."""
    found = set()
    for function in filter(inspect.isfunction, described):
        returned = inspect.signature(function).return_annotation
        returned = inspect.unwrap(function).__globals__.get(returned) if isinstance(returned, str) else returned
        if inspect.isclass(returned) and returned.__module__.startswith("memory_interop"):
            found.add(returned)
    return found - described


def _parameters(function):
    facts = {"async"} if inspect.iscoroutinefunction(function) else set()
    parameters = [parameter for name, parameter in inspect.signature(function).parameters.items() if name != "self"]
    for place, parameter in enumerate(parameters):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            facts.add("*" if parameter.kind is parameter.VAR_POSITIONAL else "**")
        elif not parameter.name.startswith("_"):
            facts |= _input(parameter.name, parameter.default is parameter.empty, parameter.default)
            if parameter.kind is not parameter.KEYWORD_ONLY:
                facts.add(f"{parameter.name} at {place}")
    return facts


def _input(name, required, default):
    if required:
        return {name, NEEDS + name}
    return {name, f"{name}={json.dumps(default)}"} if isinstance(default, str | int | float) else {name}


def commands(command, name):
    facts = set()
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        spellings = [f"argument {arguments.index(parameter)}"] if parameter in arguments else parameter.opts
        facts |= {*spellings, *parameter.secondary_opts, *_input(spellings[0], parameter.required, parameter.default)}
    surface = {f"command {name}": facts}
    for word, below in getattr(command, "commands", {}).items():
        surface |= commands(below, f"{name} {word}")
    return surface


def routes():
    with MemoryStore(":memory:", embedder="none") as store:
        document = create_app(store).openapi()
    surface = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            facts = set()
            for given in operation.get("parameters", ()):
                facts |= _input(f"{given['in']} {given['name']}", given["required"], given["schema"].get("default"))
            for body in operation.get("requestBody", {}).get("content", {}).values():
                facts |= _fields(body.get("schema", {}), document, "body", is_input=True)
            for status, response in operation["responses"].items():
                facts.add(status)
                for body in response.get("content", {}).values() if status != "default" else ():
                    facts |= _fields(body.get("schema", {}), document, status)
            surface[f"route {method.upper()} {path}"] = facts
    return surface | {"route errors": _fields(document["components"]["schemas"]["Problem"], document, "problem")}


def tools():
    listed = asyncio.run(build_server(None, learning=True).list_tools())
    return {
        f"tool {tool.name}": _fields(tool.input_schema, tool.input_schema, "in", is_input=True)
        | _fields(tool.output_schema, tool.output_schema, "out")
        for tool in listed
    }


def _fields(schema, root, path, is_input=False, followed=()):
    """Each field and choice of a JSON Schema, by its path, so that the names of models do not count."""
    if not isinstance(schema, dict) or schema.get("$ref") in followed:
        return set()
    if "$ref" in schema:
        target = root
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return _fields(target, root, path, is_input, (*followed, schema["$ref"]))
    facts = {f"{path} may be {choice}" for choice in schema.get("enum", ())}
    inner = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]
    for part in (*inner, schema.get("additionalProperties")):
        facts |= _fields(part, root, path, is_input, followed)
    for name, field in schema.get("properties", {}).items():
        below = f"{path}.{name}"
        facts |= _input(below, name in schema.get("required", ()), field.get("default")) if is_input else {below}
        facts |= _fields(field, root, below, is_input, followed)
    return facts


def package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return {
        "extras": set(project["optional-dependencies"]),
        "settings": {field.name for field in dataclasses.fields(Settings)},
        "variables": {name for file in SOURCE.rglob("*.py") for name in re.findall(_VARIABLE, file.read_text())},
        **{f"plugins {group}": set(names) for group, names in project["entry-points"].items()},
    }


if __name__ == "__main__":
    now = current()
    if broken := breaks(load(), now):
        raise SystemExit("\n".join(["Nothing was recorded, because released programs would break:", *broken]))
    # A name stays promised when a later manual no longer shows it.
    now = joined({name: facts & now[name] for name, facts in load().items()}, promised(now))
    lines = (f"{name} :: {' | '.join(sorted(now[name]))}".removesuffix(" :: ") for name in sorted(now))
    SNAPSHOT.write_text("\n".join(lines) + "\n")
