# The console in real Chromium, driven by Playwright.
debian_program chromium chromium fonts-dejavu-core
build_env console
strict_pytest .venv-console --group=console
