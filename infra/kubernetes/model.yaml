apiVersion: apps/v1
kind: Deployment
metadata:
  name: model
spec:
  strategy: {type: Recreate}  # A rolling update would need a second GPU.
  progressDeadlineSeconds: 1800
  selector:
    matchLabels: {app.kubernetes.io/component: model}
  template:
    metadata:
      labels: {app.kubernetes.io/component: model}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.32.0
          args:
            - LiquidAI/LFM2.5-1.2B-Instruct
            - --max-model-len=8192
            - --enable-prefix-caching
            - --enable-prompt-tokens-details
            - --otlp-traces-endpoint=$(OTEL_EXPORTER_OTLP_ENDPOINT)/v1/traces
          envFrom:
            - configMapRef: {name: environment}
            - secretRef: {name: model}
          env:
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: OTEL_SERVICE_NAME, value: vllm}
            - {name: OTEL_EXPORTER_OTLP_TRACES_PROTOCOL, value: http/protobuf}
          ports: [{name: http, containerPort: 8000}]
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            requests: {cpu: "2", memory: 8Gi}
            limits: {nvidia.com/gpu: "1"}
          volumeMounts:
            - {name: models, mountPath: /root/.cache}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: models, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 4Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: model
spec:
  selector: {app.kubernetes.io/component: model}
  ports: [{name: http, port: 8000}]
