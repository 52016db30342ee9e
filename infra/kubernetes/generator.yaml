# A stable name and disk let a generator resume its partitions with no rebalance or restore.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: generator
spec:
  serviceName: generator
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/component: generator}
  template:
    metadata:
      labels: {app.kubernetes.io/component: generator}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 35  # It drains for up to 25.
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: generator
          image: turnwire
          args: [generator]
          envFrom:
            - configMapRef: {name: environment}
            - secretRef: {name: generator}
            - secretRef: {name: model}
          env:
            - name: TURNWIRE_INSTANCE
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: TURNWIRE_CACHE_DIR, value: /var/cache/turnwire}
          ports: [{name: http, containerPort: 8080}]
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/turnwire}
            - {name: cache, mountPath: /var/cache/turnwire}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: configuration, configMap: {name: configuration}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: cache
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: generator
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: generator}
  ports: [{name: http, port: 8080}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: generator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: generator}
