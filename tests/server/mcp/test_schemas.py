"""The MCP tools' schemas in Google's own converters."""

import anyio
from google.adk.tools._gemini_schema_util import _to_gemini_schema
from google.genai._mcp_utils import mcp_to_gemini_tool

from memory_interop.server.mcp.tools import build_server


def test_every_argument_keeps_its_type_and_description():
    tools = anyio.run(build_server(lambda _: None, learning=True).list_tools)
    assert len(tools) == 13
    for tool in tools:
        [declared] = mcp_to_gemini_tool(tool).function_declarations
        expected = {name: (a["type"].upper(), a["description"]) for name, a in tool.input_schema["properties"].items()}
        for schema in (declared.parameters, _to_gemini_schema(tool.input_schema)):
            assert {name: (a.type.value, a.description) for name, a in schema.properties.items()} == expected
            assert all(a.items for a in schema.properties.values() if a.type.value == "ARRAY")
