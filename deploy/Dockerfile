# From the top of the repository: docker build -f deploy/Dockerfile -t memory-interop .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# More extras, such as "qdrant,litellm". The lock file does not pin their packages.
ARG EXTRAS=""
ENV UV_PROJECT_ENVIRONMENT=/opt/venv UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 HF_HOME=/opt/models
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY .ci/dev .ci/dev
COPY src src
RUN uv sync --project .ci/dev --locked --no-dev --no-editable \
    && if [ -n "$EXTRAS" ]; then uv --no-config pip install --python /opt/venv ".[$EXTRAS]"; fi
# The default models go into the image, so that a container needs no connection to the hub.
RUN /opt/venv/bin/python -c "import memory_interop as m; s = m.MemoryStore(':memory:'); s.remember('a model'); \
assert not s.search('model', rerank=True).degraded"

FROM ${BASE}
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp memory && install -d -o memory -g memory /data
COPY --from=build /opt/venv /opt/venv
COPY --from=build --chown=10001:10001 /opt/models /opt/models
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/opt/models PYTHONUNBUFFERED=1 MEMORY_INTEROP_LOCATION=/data/memory.db
USER 10001:10001
EXPOSE 8765
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8765/readyz', timeout=20)"]
ENTRYPOINT ["memory-interop"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8765"]
