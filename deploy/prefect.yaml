# A nightly run on a Prefect worker that has cbir installed. With CBIR_SOURCE, CBIR_STORE and
# CBIR_SCHEDULER set: prefect --no-prompt deploy --all --prefect-file deploy/prefect.yaml
name: cbir

# There is no code to fetch, but without a step Prefect would make one up from this folder.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: nightly
    entrypoint: cbir_flows.definitions.pipeline_flow
    work_pool:
      name: cbir
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    parameters:
      source: "{{ $CBIR_SOURCE }}"
      store: "{{ $CBIR_STORE }}"
      scheduler: "{{ $CBIR_SCHEDULER }}"
      keep_days: 30
      evaluate: false
