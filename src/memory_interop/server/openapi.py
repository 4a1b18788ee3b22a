"""Adds to the OpenAPI file what the gate and the error handlers do to every route."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI

from ..model.problems import PROBLEM_TYPE
from .replies import Problem

_MODELS = "#/components/schemas/{model}"
_PROBLEM = {
    "description": "An error. `code` says which.",
    "content": {PROBLEM_TYPE: {"schema": {"$ref": _MODELS.format(model="Problem")}}},
}


def describe_access_and_errors(app: FastAPI, open_paths: Sequence[str]) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        if app.openapi_schema is None:
            app.openapi_schema = _completed(generate(), open_paths)
        return app.openapi_schema

    app.openapi = openapi  # type: ignore[method-assign]


def _completed(document: dict[str, Any], open_paths: Sequence[str]) -> dict[str, Any]:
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
