# The browser test needs Chromium, and the Python side of the shared LangGraph store needs LangGraph.
debian_program chromium chromium fonts-dejavu-core
build_env typescript
npm ci --silent --ignore-scripts --prefix clients/typescript
(cd clients/typescript && npx prettier --check --log-level warn src test scripts)
strict_pytest .venv-typescript --group=typescript
