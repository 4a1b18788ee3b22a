# The browser test needs Chromium, and the Python side of the shared LangGraph store needs LangGraph.
command -v chromium >/dev/null || { apt-get update -qq && apt-get install -qq --yes --no-install-recommends chromium; } >/dev/null
build_env typescript
npm ci --silent --ignore-scripts --prefix clients/typescript
(cd clients/typescript && npx prettier --check --log-level warn src test scripts)
strict_pytest .venv-typescript --group=typescript
