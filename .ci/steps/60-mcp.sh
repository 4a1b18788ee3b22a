# The inspector as the client. The stdio server runs in an environment that has the mcp extra and no other.
build_env mcp-stdio
npm ci --silent --ignore-scripts --prefix tests/server/mcp/inspector
strict_pytest .venv-mcp-stdio --group=mcp
