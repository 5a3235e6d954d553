# Build from the repository's root: docker build -f deploy/Dockerfile -t crankwatch .
FROM python:3.12-slim
WORKDIR /source
COPY . .
# The versions are in pyproject.toml.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir . \
    && useradd --create-home --uid 10001 crankwatch \
    && install -d -o crankwatch /results /home/crankwatch/.cache
USER 10001
WORKDIR /results
ENTRYPOINT ["crankwatch"]
