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
from .work import rule_notes

_USER_SHARE, _RULES_SHARE = 0.15, 0.5
_SESSIONS = 3
_LOOKED_AT = 8  # of a session's prompts at either end, and of its last replies
_OPEN_ENDS = "next todo remaining still failing blocked"  # chooses the sentences of a long reply


def briefing(searcher: Searcher, sources: Sequence[Source], block: Briefing) -> PromptBlock:
    failures, count = list[BackendUnavailable](), counter(searcher)
    user, rules, sessions = list[Note](), list[Note](), list[list[Note]]()
    searcher.prepare(
        sources := [asking(each, PROFILE_QUERY if each.space == block.user_space else None) for each in sources]
    )
    for source in sources:
        with searcher.scene(source, failures) as scene:
            if scene and source.space == block.user_space:
                user = profile_notes(
                    scene, eligible_in(scene, block), block.max_tokens // 4, searcher.unrelated_cosine()
                )
            elif scene:
                rules += rule_notes(scene, eligible := eligible_in(scene, block), block.max_tokens)
                sessions += _last_sessions(scene, eligible)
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
