"""Which frameworks are installed, found from package metadata alone."""

import re
from dataclasses import dataclass
from importlib.util import find_spec

_HERE = "memory_interop.adapters"  # the package, and the group of entry points
_EXTRA = re.compile(r"([\w.-]+)>=([\d.]+) ?; extra == ['\"]([\w-]+)['\"]")
# By `source_framework`: the adapter, and its shortest use.
_BUILT_IN = {
    "langgraph": ("LangGraphAdapter", "create_agent(..., middleware=[{}.middleware()])"),
    "crewai": ("CrewAIAdapter", "Crew(..., memory={}.memory(llm=llm))"),
    "autogen": ("AutoGenAdapter", "AssistantAgent(..., model_context={}.conversation(session_id))"),
    "adk": ("ADKAdapter", "App(..., plugins=[{}.plugin()])"),
    "openai_agents": ("OpenAIAgentsAdapter", "Runner.run(agent, text, **{}.memory())"),
    "llamaindex": ("LlamaIndexAdapter", "agent.run(question, memory={}.memory(session_id))"),
    "pydantic_ai": ("PydanticAIAdapter", "Agent(..., capabilities=[{}.memory()])"),
    "agent_framework": ("AgentFrameworkAdapter", "Agent(..., context_providers=[{}.context_provider()])"),
    "strands": ("StrandsAdapter", "Agent(..., plugins=[{}.plugin()])"),
    "beeai": ("BeeAIAdapter", "RequirementAgent(..., middlewares=[{}.middleware()])"),
}
# A framework may be installed without the part that has its memory interface.
_CORE_PACKAGES = {"pydantic_ai": "pydantic-ai-slim"}
_DEERFLOW = "memory_interop.adapters.deerflow:MemoryManager"
_DEERFLOW_MIDDLEWARE = "memory_interop.adapters.deerflow:MemoryMiddleware"


@dataclass(frozen=True)
class Framework:
    """An installed framework, or a third party's adapter.

    `snippet` is the code that connects it. `problem`, if any, says why it cannot be used and names the fix.
    """

    name: str
    package: str
    version: str | None
    adapter: str  # "module:Class"
    snippet: str
    problem: str | None = None


def discover() -> dict[str, Framework]:
    """The installed frameworks and the adapters of the `memory_interop.adapters` entry points, by name.

    It imports none of them.
    """
    from importlib import metadata

    found = []
    declared = map(_EXTRA.fullmatch, metadata.requires("memory-interop") or ())
    bounds = {match[3]: (match[1], match[2]) for match in declared if match}  # by extra: its package, and least version
    for name, (adapter, use) in _BUILT_IN.items():
        extra = name.replace("_", "-")
        needed, least = bounds[extra]
        package = needed if _version(needed) else _CORE_PACKAGES.get(name, needed)
        if version := _version(package):
            fix = f"{needed} {least} or later is needed: pip install --upgrade 'memory-interop[{extra}]'"
            snippet = f"from {_HERE} import {adapter}\n{use.format(f'{adapter}(store)')}"
            problem = fix if package != needed or _numbers(version) < _numbers(least) else None
            found.append(Framework(name, package, version, f"{_HERE}:{adapter}", snippet, problem))
    if find_spec("deerflow"):  # it is run from a checkout
        snippet = f"# config.yaml\nextensions:\n  middlewares: [{_DEERFLOW_MIDDLEWARE!r}]"
        found.append(Framework("deerflow", "deerflow-harness", _version("deerflow-harness"), _DEERFLOW, snippet))
    for entry in sorted(metadata.entry_points(group=_HERE), key=lambda entry: entry.name):
        module, _, adapter = (part.strip() for part in entry.value.partition("[")[0].partition(":"))
        snippet = f"from {module} import {adapter}\nmemory = {adapter}(store)" if adapter else ""
        problem = None if adapter else f"Its entry point must be 'module:Class', not {entry.value!r}."
        package, version = (entry.dist.name, entry.dist.version) if entry.dist else (module, None)
        found.append(Framework(entry.name, package, version, entry.value, snippet, problem))
    return {framework.name: framework for framework in found}


def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
