apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: fcos
spec:
  scaleTargetRef:
    name: fcos
  minReplicaCount: 1 # with no replica there is no queue to measure
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Averaged, because the queue empties with each batch.
        query: sum(avg_over_time(fcos_queue_depth[1m]))
        threshold: "8" # waiting photos per replica
        ignoreNullValues: "false" # no data is a fault, not a reason to scale down
