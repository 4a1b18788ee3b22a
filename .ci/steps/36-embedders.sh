# pip installs torch, so that a CPU build is taken where pip is set up to find one. The CUDA build has several GB.
"$UV" --no-config --quiet venv --seed --allow-existing --python .venv .venv-embedders
.venv-embedders/bin/pip install --quiet torch==2.13.0
"$UV" --no-config --quiet pip install --no-deps --python .venv-embedders -r .ci/envs/embedders.txt
strict_pytest .venv-embedders --group=embedders
