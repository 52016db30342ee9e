apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: executor
spec:
  scaleTargetRef: {name: executor-recruiting}
  minReplicaCount: 1
  maxReplicaCount: 12  # The partitions of its calls topic. More replicas would be idle.
  triggers:
    # Not Kafka's consumer lag, which transaction markers can hold above zero.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090
        query: sum(avg_over_time(turnwire_backlog{executor="recruiting"}[1m]))
        threshold: "20"
