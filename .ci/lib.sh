# Functions for the steps. Each step runs in a shell of its own, from the top of the checkout.

unset PYTHONDONTWRITEBYTECODE  # large frameworks are imported many times
UV=$PWD/.tools/uv/bin/uv
SCRATCH=$(mktemp -d)
chmod 755 "$SCRATCH"  # a server that drops root must still reach its data
CLEAN_UP=()
trap 'for task in "${CLEAN_UP[@]}"; do eval "$task" || true; done; rm -rf "$SCRATCH"' EXIT

# on_exit COMMAND: runs it when the step ends, the last one registered first.
on_exit() { CLEAN_UP=("$1" "${CLEAN_UP[@]}"); }

# pin_env NAME [OPTION...]: resolves .ci/envs/NAME.in into NAME.txt, which is committed.
pin_env() {
  "$UV" --no-config --quiet pip compile --python .venv --no-header --no-annotate "${@:2}" ".ci/envs/$1.in" -o ".ci/envs/$1.txt" >/dev/null
}

# build_env NAME: makes .venv-NAME hold exactly those pins.
build_env() {
  "$UV" --no-config --quiet venv --allow-existing --python .venv ".venv-$1"
  "$UV" --no-config --quiet pip sync --python ".venv-$1" ".ci/envs/$1.txt"
}

# check_types NAME: mypy on the source paths in .ci/envs/NAME.typed, which import packages of .venv-NAME.
check_types() {
  xargs .venv/bin/mypy --python-executable ".venv-$1/bin/python" --follow-imports=silent \
    --cache-dir ".mypy_cache/$1" <".ci/envs/$1.typed"
}

# conda_env NAME PACKAGE...: installs programs from conda-forge, and prints the folder that has them.
conda_env() (
  exec 9<.ci/lib.sh && flock 9  # two steps may ask for the same programs at once
  local prefix=${TMPDIR:-/tmp}/memory-interop-programs/$1
  shift
  command -v micromamba >/dev/null || { echo "This step needs micromamba on the PATH." >&2; return 1; }
  if [[ $(cat "$prefix/.packages" 2>/dev/null) != "$*" ]]; then
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return
    echo "$*" >"$prefix/.packages"
  fi
  echo "$prefix/bin"
)

# debian_program COMMAND PACKAGE...: installs the packages unless the command is there.
debian_program() (
  exec 9<.ci/lib.sh && flock 9  # apt refuses to run twice at once
  PATH=$PATH:/usr/sbin command -v "$1" >/dev/null && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}" >/dev/null
)

# strict_pytest ENV ARGUMENT...: pytest in .venv or .venv-NAME, where a skipped test is a failure.
strict_pytest() {
  local env=$1
  shift
  MEMORY_INTEROP_TEST_NO_SKIPS=1 "$env/bin/python" -m pytest -q "$@"
}
