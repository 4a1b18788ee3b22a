# The manual as a site, in site/. A broken link or anchor is an error.
build_env site
mkdir -p build
sed 's#](docs/#](#g' CHANGELOG.md >build/changelog.md
# The options that all commands share stay only under the first heading.
.venv-site/bin/typer --app app memory_interop.cli utils docs --name memory-interop --title Commands |
  sed -E -e '/^## /,$ {/^\* `--(location|space|embedder|backend|json|help)[ `]/d}' |
  sed -z -E 's/\*\*Options\*\*:\n\n+(#|\*\*|$)/\1/g' >build/commands.md
PATH=$PWD/.venv-site/bin:$PATH zensical build --strict --clean
