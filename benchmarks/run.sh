#!/usr/bin/env bash
# `make bench`: builds the environment that holds the peers, then runs the parts named after the data folder.
set -euo pipefail
source .ci/lib.sh
data=$1
shift

build_env bench
python=.venv-bench/bin/python
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE  # NumPy, as a baseline, gets its fastest kernel

spacy_model() {
  if command -v micromamba >/dev/null; then
    cp -r "$(conda_env spacy-model --no-deps python=3.11 spacy-model-en_core_web_sm=3.8.0)"/../lib/python3.11/site-packages/en_core_web_sm* \
      "$($python -c 'import site; print(site.getsitepackages()[0])')"
  else
    "$UV" --no-config pip install --python .venv-bench "$($python -m spacy info en_core_web_sm --url)"
  fi
}

for part in "$@"; do
  if [[ $part == postgresql || $part == sizing ]]; then
    MEMORY_INTEROP_TEST_POSTGRES_BIN=$(conda_env postgresql postgresql=18 pgvector)
    export MEMORY_INTEROP_TEST_POSTGRES_BIN
  fi
  case $part in
    postgresql) .venv/bin/python -m benchmarks.postgresql ;;
    http) .venv/bin/python -m benchmarks.http ;;
    *)
      $python -c 'import en_core_web_sm' 2>/dev/null || spacy_model
      $python -m benchmarks "$part" --data "$data"
      ;;
  esac
done
