# A real issuer, oidc-provider, on loopback. The MCP SDK's OAuth client and the console sign in through it.
debian_program chromium chromium fonts-dejavu-core
build_env sign-in
npm ci --silent --ignore-scripts --prefix tests/server/sign_in/issuer
strict_pytest .venv-sign-in --group=sign-in
