# The other steps run on the oldest Python with the newest packages. This one takes the other two ends.
build_env lowest
strict_pytest .venv-lowest --disable-warnings -n auto

# The newest that the dependencies have builds for: ONNX Runtime, PyStemmer and SimSIMD have none for 3.15.
newest=$(conda_env python python=3.14)/python
UV_PROJECT_ENVIRONMENT=$PWD/.venv-newest "$UV" sync --project .ci/dev --quiet --locked --python "$newest"
strict_pytest .venv-newest -n auto
