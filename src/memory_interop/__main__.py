"""The command's entry point."""

import gc
import sys

_STORE_OPTIONS = ("--location", "--space", "--embedder", "--backend")


def main() -> None:
    # A hook skips the usual parser, whose exit code for a wrong argument would make the client drop the prompt.
    words, options = _parse(sys.argv[1:])
    if words[:1] == ["hook"] and "--help" not in sys.argv:
        gc.disable()  # it lives for a second, most of it in imports
        from .coding.hooks import run_hook

        run_hook("".join(words[1:2]), options)

    from .cli import main as run_command

    run_command()


def _parse(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    words, options, rest = list[str](), dict[str, str](), iter(arguments)
    for argument in rest:
        name, is_joined, value = argument.partition("=")
        if name in _STORE_OPTIONS:
            options[name[2:]] = value if is_joined else next(rest, "")
        elif not argument.startswith("-"):
            words.append(argument)
    return words, options


if __name__ == "__main__":
    main()
