"""What --workspace means."""

import os
from pathlib import Path

from ...model.checks import brief, check_space
from ...model.errors import InvalidInput
from ...projects import project_at


def workspace_spaces(choice: str, owner: str) -> list[str]:
    """The space for new memories, and then those of the project's other names.

    `choice` is a folder if it is absolute or starts with `.` or `~`, and otherwise the name of a space.
    """
    if "${" in choice:
        raise InvalidInput(
            f"The workspace is {brief(choice)}: the client did not fill in that variable. Give the folder's path."
        )
    if not (choice.startswith((".", "~")) or os.path.isabs(choice)):
        return [check_space(choice)]
    folder = Path(os.path.expanduser(choice)).resolve()
    if not os.path.isdir(folder):
        raise InvalidInput(f"The workspace {folder} is not a folder. Give a folder that exists, or a space's name.")
    project = project_at(folder)
    return [project.space(owner), *project.other_spaces(owner)]
