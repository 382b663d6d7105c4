# The input, the root directory and the config. Create the secrets separately: see docs/schedules.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: havana
data:
  HAVANA_INPUT: s3://my-bucket/checkins
  HAVANA_ROOT: s3://my-bucket/havana
  HAVANA_CONFIG: /etc/havana/config.yaml
  HAVANA_RETRAIN_DAYS: "7"
  TORCH_ELASTIC_SHUTDOWN_TIMEOUT: "100" # torchrun kills its ranks this many seconds after SIGTERM
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: havana-files
data:
  config.yaml: |
    model: havana-plus
  # The template of an executor pod, which Spark completes. It has no HAVANA_KEY, which only the driver uses.
  executor.yaml: |
    apiVersion: v1
    kind: Pod
    metadata:
      name: havana-executor
    spec:
      serviceAccountName: havana-worker
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: executor
          envFrom:
            - secretRef: {name: havana-aws, optional: true}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
