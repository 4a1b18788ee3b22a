"""Typer's commands, less the conversion of values that need none.

Newer versions of typer pass each value through pydantic, even an absent one, and importing that takes over 100 ms.
"""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class _Lean:
    params: list[Any]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for parameter in self.params:
            _pass_plain_values(parameter)

    def get_help_option(self, context: Any) -> Any:
        if option := super().get_help_option(context):  # type: ignore[misc]
            option.default = False  # typer converts None, but not a bool
        return option


class LeanCommand(_Lean, TyperCommand):
    pass


class LeanGroup(_Lean, TyperGroup):
    pass


def _pass_plain_values(parameter: Any) -> None:
    """What is absent, a default number, or a text that stays a text. Typer still converts and checks all else."""
    annotation = getattr(getattr(parameter, "type_descriptor", None), "validation_annotation", None)
    if annotation is None or parameter.callback:
        return
    convert = parameter.process_value

    def process_value(context: Any, value: Any) -> Any:
        if value is None and not parameter.required:
            return None
        is_text = annotation is str and type(value) is str and value.isprintable()
        is_default = annotation is int and type(value) is int and value == parameter.default
        return value if is_text or is_default else convert(context, value)

    parameter.process_value = process_value
