# The console in real Chromium, driven by Playwright.
if ! command -v chromium >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi
build_env console
strict_pytest .venv-console --group=console
