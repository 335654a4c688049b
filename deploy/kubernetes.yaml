# A nightly run in one pod, with a Dask worker for each of its cores. Push the image to your
# registry, and put AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the secret `cbir`. If that
# also holds PREFECT_API_URL, indexing runs as a flow there.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: cbir
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # 23 hours. A run that hangs would otherwise forbid all later ones. The next run keeps the
      # partitions that this one finished.
      activeDeadlineSeconds: 82800
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
          containers:
            - name: cbir
              image: cbir:0.2.0
              command:
                - sh
                - -c
                - cbir index "$SOURCE" "$STORE" --workers 4 && cbir compact "$STORE"
              env:
                - { name: SOURCE, value: "s3://photos" }
                - { name: STORE, value: "s3://indexes/photos" }
              envFrom:
                - secretRef: { name: cbir }
              resources:
                requests: { cpu: "4", memory: 8Gi }
                limits: { memory: 8Gi }
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
