# From the repository's root: docker build -f deploy/Dockerfile -t cbir:0.2.0 .
FROM python:3.14.8-slim-bookworm

WORKDIR /opt/cbir
COPY pyproject.toml README.md deploy/constraints.txt deploy/prefect.yaml ./
COPY cbir_tasks cbir_tasks
COPY cli cli
COPY flows flows
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && rm -rf build cbir_tasks cli flows ./*.egg-info \
    && useradd --create-home --uid 10001 cbir

ENV DO_NOT_TRACK=1 PREFECT_SERVER_ANALYTICS_ENABLED=false PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/cbir
CMD ["cbir", "--help"]
