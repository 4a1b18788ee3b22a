"""What is kept of a coding agent's turns. Hooks and imported transcripts follow the same rules."""

import re
from dataclasses import dataclass, field

from .model.checks import mended
from .model.secrets import MASK, mask_secrets

_PRIVATE = re.compile(r"(?!(?<=`)<private>`)<(/?)private(?:\s[^<>]*)?>", re.IGNORECASE)  # `<private>` only names it
_ARGUMENTS = re.compile(r"<command-args>(.*)</command-args>", re.DOTALL)
_DIGIT_GROUP = re.compile(r"(?<=\d)[,.' ](?=\d{3}\b)")
# What the clients, and this package, put into a user's turn.
_HARNESS_TAG = re.compile(
    r"""<(recalled_memories | hook_context | session_context | state_snapshot | system[-_]reminder | task-notification
    | (?:local-)?command-\w+ | bash-(?:input|stdout|stderr) | ide_\w+ | user-prompt-submit-hook | teammate-message
    | environment_context | user_instructions | user_shell_command | turn_aborted | subagent_notification | hook_prompt
    | turn_meta)(?:\s[^<>]*)?>""",
    re.VERBOSE,
)
_HARNESS_TEXT = re.compile(
    r"\[Request interrupted|# AGENTS\.md instructions|This session is being continued from|Caveat: The messages below"
    r"|(?:/[\w:-]+|\[no response text\]|No response requested\.|Please continue\.)\Z"
)
_BEFORE_THE_PROMPT = "## My request for Codex:"  # after the editor's open tabs and selection
_AFTER_THE_PROMPT = "--- Content from referenced files ---"


@dataclass
class Speech:
    """One session. A model may repeat what it was told in private, so `hidden` has the hashes of those words."""

    hidden: set[int] = field(default_factory=set)
    is_muted: bool = False  # the last prompt was all private

    def prompt(self, text: str, after: str = "") -> str:
        """The user's own words, masked. `after` is the reply before them, which may have asked for a password."""
        from .model.secret_labels import asks_for_secret, could_be_secret

        said, private = _split(_own_words(text))
        if command := _ARGUMENTS.search(text):
            private += _split(command[1])[1]
        if private or self.hidden:
            self.hidden = (self.hidden | _words(private)) - _words(said)
        self.is_muted = bool(private) and not said
        return MASK if asks_for_secret(after) and could_be_secret(said) else mask_secrets(said)

    def reply(self, text: str) -> str:
        """A reply or a summary, masked, without the lines that repeat a private word."""
        said, _ = _split("" if self.is_muted else _own_words(text))
        lines = mask_secrets(said).splitlines(keepends=True)
        return "".join(line for line in lines if not self.hidden or self.hidden.isdisjoint(_words(line))).strip()


def cleaned(notes: str) -> str:
    """An agent's notes without secrets and private text."""
    return mask_secrets(_split(notes)[0] if _PRIVATE.search(notes) else notes)


def _own_words(text: str) -> str:
    text, kept, done = mended(text), [], 0
    unclosed = set[str]()
    for tag in _HARNESS_TAG.finditer(text):
        if tag.start() >= done and (closing := f"</{tag[1]}>") not in unclosed:
            if (end := text.find(closing, tag.end())) < 0:
                unclosed.add(closing)
            else:
                kept.append(text[done : tag.start()])
                done = end + len(closing)
    text = "".join([*kept, text[done:]]).partition(_AFTER_THE_PROMPT)[0].split(_BEFORE_THE_PROMPT, 1)[-1].strip()
    return "" if _HARNESS_TEXT.match(text) else text


def _split(text: str) -> tuple[str, str]:
    """The text outside private tags, and inside them. A tag that is never closed runs to the end."""
    outside, inside = list[str](), list[str]()
    depth = done = 0
    for tag in _PRIVATE.finditer(text):
        (inside if depth else outside).append(text[done : tag.start()])
        depth, done = max(0, depth + (-1 if tag[1] else 1)), tag.end()
    (inside if depth else outside).append(text[done:])
    return "".join(outside).strip(), " ".join(inside).strip()


def _words(text: str) -> set[int]:
    from .recall.text.words import content_terms

    return {*content_terms(text), *content_terms(_DIGIT_GROUP.sub("", text))}
