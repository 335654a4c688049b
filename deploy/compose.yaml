# Prefect, Dask and MinIO on one machine. docs/deploying.md has the commands.
name: cbir

# Only dask-scheduler builds the image, since builds that share a tag can collide.
x-cbir: &cbir
  image: cbir:0.2.0
  pull_policy: never
  init: true
  restart: unless-stopped

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${MINIO_USER:?choose a MinIO user}
  AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?choose a MinIO password}
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_EC2_METADATA_DISABLED: "true"

services:
  minio:
    build: { context: ., dockerfile: Dockerfile.minio }
    command: server /data --console-address :9001
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: ${MINIO_USER:?choose a MinIO user}
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?choose a MinIO password}
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9001:9001"]
    volumes: ["minio:/data"]

  prefect-server:
    <<: *cbir
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_LOGIN:?choose USER:PASSWORD for Prefect}
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/cbir/ui
      # Leases kept in memory would, after a restart, leave a deployment's one slot taken.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/cbir"]
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 10s
      start_period: 2m

  prefect-worker:
    <<: *cbir
    command: prefect worker start --pool cbir --type process
    depends_on:
      prefect-server: { condition: service_healthy }
    environment:
      <<: *s3
      PREFECT_API_URL: http://prefect-server:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_LOGIN:?choose USER:PASSWORD for Prefect}
      CBIR_SOURCE: ${CBIR_SOURCE:-s3://photos}
      CBIR_STORE: ${CBIR_STORE:-s3://indexes/photos}
      CBIR_SCHEDULER: tcp://dask-scheduler:8786

  # It has no TLS, and whoever reaches it can run code. So it publishes no port.
  dask-scheduler:
    <<: *cbir
    build: { context: .., dockerfile: deploy/Dockerfile }
    pull_policy: build
    command: dask scheduler --no-dashboard

  dask-worker:
    <<: *cbir
    # Near a memory limit Dask would pause a worker for good, since it has nothing to spill.
    command: dask worker tcp://dask-scheduler:8786 --nthreads 1 --memory-limit 0 --no-dashboard
    depends_on: [dask-scheduler]
    environment:
      <<: *s3
    deploy: { replicas: 2 }

volumes:
  minio:
  prefect:
