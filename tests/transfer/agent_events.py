"""A conversation to publish, and a way to read back what was published."""

from memory_interop.transfer.agent_streams import open_streams

CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Porto"}'}}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Is it raining?"}], "name": "Ana", "id": "m1"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "dry", "name": "weather", "tool_call_id": "c1"},
    {"role": "assistant", "content": "No."},
]


def published(target, app):
    with open_streams(target, must_exist=True) as streams:
        names = streams.names(f"AgentMemory-{app}") + streams.names(f"AgentSession-{app}")
        return {name: streams.read(name) for name in names}
