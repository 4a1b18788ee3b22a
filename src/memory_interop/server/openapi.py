"""Adds to the OpenAPI file what the gate and the error handlers do to every route."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from ..model.problems import CODES, PROBLEM_TYPE
from ..model.results import Memory
from .shapes import shape_of


class Problem(BaseModel):
    """An error, as in RFC 9457. The last four fields come with `version_conflict`."""

    type: str
    title: str
    status: int
    detail: str = Field(description="The cause and the fix.")
    code: str = Field(description=f"One of {', '.join(f'`{code}`' for code in CODES)}.")
    expected: int | None = None
    actual: int | None = None
    current: shape_of(Memory) | None = None  # type: ignore[valid-type]
    index: int | None = Field(None, description="The write's place in its batch.")


_MODELS = "#/components/schemas/{model}"
_PROBLEM = {
    "description": "An error. `code` says which.",
    "content": {PROBLEM_TYPE: {"schema": {"$ref": _MODELS.format(model="Problem")}}},
}


def describe_access_and_errors(document: dict[str, Any], open_paths: Sequence[str]) -> dict[str, Any]:
    components = document.setdefault("components", {})
    problem = Problem.model_json_schema(ref_template=_MODELS)
    schemas = problem.pop("$defs") | components.get("schemas", {}) | {"Problem": problem}
    components["schemas"] = {name: schemas[name] for name in sorted(schemas) if "ValidationError" not in name}
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in open_paths else [{"token": []}]
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = _PROBLEM
    return document
