# Trains once on several nodes, from RUN/views to RUN/model. The Service gives pod 0 a DNS name for the rendezvous.
apiVersion: v1
kind: Service
metadata:
  name: havana-train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: havana-train}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: havana-train
spec:
  completionMode: Indexed
  completions: 2 # the node count: keep parallelism and PET_NNODES equal to it
  parallelism: 2
  backoffLimit: 6
  podReplacementPolicy: Failed # prevents two pods with the same host name
  template:
    spec:
      subdomain: havana-train
      restartPolicy: Never
      terminationGracePeriodSeconds: 120 # time to save a checkpoint. Keep it above TORCH_ELASTIC_SHUTDOWN_TIMEOUT
      serviceAccountName: havana-worker
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: havana
          image: registry.example.com/havana:0.3.0
          args: [/opt/havana/deploy/step.sh, train, $(RUN)]
          envFrom:
            - configMapRef: {name: havana}
            - secretRef: {name: havana-aws, optional: true}
          env:
            - {name: RUN, value: s3://my-bucket/havana/runs/0001-fingerprint}
            - {name: HAVANA_DEVICE, value: cuda}
            - {name: PET_NNODES, value: "2"}
            - {name: PET_NPROC_PER_NODE, value: "4"} # one rank per GPU
            - {name: PET_MAX_RESTARTS, value: "3"}
            - {name: PET_RDZV_BACKEND, value: c10d}
            - {name: PET_RDZV_ID, value: havana-train}
            - {name: PET_RDZV_ENDPOINT, value: "havana-train-0.havana-train:29400"}
            - {name: PET_RDZV_CONF, value: read_timeout=600} # pod 0 may still be pulling the image
            - name: PET_LOCAL_ADDR # other pods cannot resolve this pod's short host name
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          resources:
            requests: {cpu: "8", memory: 32Gi}
            limits: {memory: 32Gi, nvidia.com/gpu: "4"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: files, mountPath: /etc/havana, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: files, configMap: {name: havana-files}}
        - {name: shared-memory, emptyDir: {medium: Memory}} # NCCL needs more than a container's 64 MB
