"""What an agent is told as it starts work on a project: the profile, the project's rules, and the last sessions."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..model.errors import BackendUnavailable
from ..model.messages import BLOCK_END, BLOCK_START
from ..model.results import Hit, PromptBlock
from ..recall.arrays import Mask
from ..recall.scene import Scene, Source
from ..recall.searcher import Searcher
from ..requests.reads import Briefing
from .blocks import PROFILE_LINE, PROFILE_QUERY, asking, counter, eligible_in
from .layout import Layout, escaped
from .notes import Note, Notes
from .profiles import by_weight, profile_notes

_USER_SHARE, _RULES_SHARE = 0.2, 0.4
_SESSIONS = 3
_LOOKED_AT = 8  # of a session's prompts at either end, and of its last replies
_OPEN_ENDS = "next todo remaining still failing blocked"  # chooses the sentences of a long reply


def briefing(searcher: Searcher, sources: Sequence[Source], block: Briefing) -> PromptBlock:
    failures, count = list[BackendUnavailable](), counter(searcher)
    user, rules, sessions = list[Note](), list[Note](), list[list[Note]]()
    for source in sources:
        with searcher.scene(asking(source, PROFILE_QUERY), failures) as scene:
            if scene:
                eligible, is_users = eligible_in(scene, block), source.space == block.user_space
                notes = profile_notes(scene, eligible, block.max_tokens // 2, searcher.unrelated_cosine())
                (user if is_users else rules).extend(notes)
                sessions += () if is_users else _last_sessions(scene, eligible)
    lines, shown, room = list[str](), list[Hit](), float(block.max_tokens) - count(f"{BLOCK_START}\n{BLOCK_END}")

    def add(heading: str, notes: list[Note], tokens: float, longest: int, query: str = "") -> list[Note]:
        nonlocal room
        layout = Layout(int(min(tokens, room) - count(heading)), count, None, query, longest)
        layout.fill(notes, len(notes))
        if body := layout.lines():
            lines.extend([heading, *body])
            shown.extend(note.memory for note in layout.notes())
            room -= count("\n".join(["", heading, *body]))
        return layout.notes()

    add("About the user:", by_weight(user), _USER_SHARE * block.max_tokens, PROFILE_LINE)
    told = add("This project's rules and decisions:", by_weight(rules), _RULES_SHARE * block.max_tokens, PROFILE_LINE)
    said = {(note.memory.id, note.text) for note in told}
    sessions.sort(key=lambda notes: max(note.memory.valid_from for note in notes), reverse=True)
    for number, notes in enumerate(sessions[:_SESSIONS]):
        which, agent = "An earlier" if number else "The last", escaped(notes[0].memory.agent_id[:40])
        tokens = min(room / 2, block.max_tokens / 3) if number + 1 < len(sessions[:_SESSIONS]) else room
        notes = [note for note in notes if (note.memory.id, note.text) not in said]
        add(f"{which} session, in {agent}:", notes, tokens, int(min(tokens, block.max_tokens / 3) * 0.45), _OPEN_ENDS)
    searcher.warn(failures)
    text = "\n".join([BLOCK_START, *lines, BLOCK_END]) if lines else ""
    return PromptBlock(text, shown, bool(failures), {source.space: source.at.position for source in sources})


def _last_sessions(scene: Scene, eligible: Mask) -> Iterator[list[Note]]:
    """Each one's last reply, last prompt and first prompt. They go by when they were said, not stored."""
    view = scene.view
    rows = np.flatnonzero(eligible & (view["session"] != 0) & view["has_text"])
    maker, found = Notes(scene, eligible, 0), 0
    for _ in range(_SESSIONS * _LOOKED_AT):
        if not len(rows) or found == _SESSIONS:
            return
        times = view["valid_from"][rows]
        is_own = view["session"][rows] == view["session"][rows[len(rows) - 1 - times[::-1].argmax()]]
        own, rows = rows[is_own][times[is_own].argsort(kind="stable")], rows[~is_own]
        replies, prompts = own[view["replies"][own]], own[~view["replies"][own]]
        ends = (maker.of(part[:_LOOKED_AT].tolist()).values() for part in (replies[::-1], prompts[::-1], prompts))
        if notes := list(dict.fromkeys(next(iter(each)) for each in ends if each)):
            found += 1
            yield notes
