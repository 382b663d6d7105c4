# A nightly run. Its pod runs the Spark driver, which starts executor pods, and then the trainer.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: havana
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 72000 # a hung run would otherwise block all later ones
      podFailurePolicy:
        rules:
          - action: Ignore # an eviction does not count against backoffLimit
            onPodConditions: [{type: DisruptionTarget, status: "True"}]
          - action: FailJob # a retry cannot fix invalid input or a refusal by the quality gate
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          serviceAccountName: havana
          restartPolicy: Never
          terminationGracePeriodSeconds: 120 # time to save a checkpoint. Keep it above TORCH_ELASTIC_SHUTDOWN_TIMEOUT
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: havana
              image: &image registry.example.com/havana:0.3.0
              args: [/opt/havana/deploy/step.sh, all]
              envFrom:
                - configMapRef: {name: havana}
                - secretRef: {name: havana-aws, optional: true}
              env:
                - name: HAVANA_KEY
                  valueFrom: {secretKeyRef: {name: havana-key, key: HAVANA_KEY}}
                - name: IMAGE
                  value: *image
                - name: NAMESPACE
                  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
                - name: POD_NAME
                  valueFrom: {fieldRef: {fieldPath: metadata.name}}
                - name: POD_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
                # Executors connect to the driver's IP address. The driver pod owns their pods, so they end with it.
                - name: HAVANA_SPARK_FLAGS
                  value: >-
                    --master k8s://https://kubernetes.default.svc
                    --driver-memory 8g
                    --conf spark.authenticate=true
                    --conf spark.driver.host=$(POD_IP)
                    --conf spark.kubernetes.driver.pod.name=$(POD_NAME)
                    --conf spark.kubernetes.namespace=$(NAMESPACE)
                    --conf spark.kubernetes.container.image=$(IMAGE)
                    --conf spark.kubernetes.executor.podTemplateFile=/etc/havana/executor.yaml
                    --conf spark.executor.instances=4
                    --conf spark.executor.cores=2
                    --conf spark.executor.memory=4g
                    --conf spark.executor.memoryOverhead=3g
                - {name: PET_NPROC_PER_NODE, value: "1"} # one rank per GPU
                - {name: HAVANA_DEVICE, value: cuda}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {memory: 16Gi, nvidia.com/gpu: "1"}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: files, mountPath: /etc/havana, readOnly: true}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - {name: files, configMap: {name: havana-files}}
            - {name: shared-memory, emptyDir: {medium: Memory}} # NCCL needs more than a container's 64 MB
