apiVersion: apps/v1
kind: Deployment
metadata:
  name: fcos
spec:
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: detector
          resources:
            requests:
              cpu: "4" # photos are decoded on the CPU
              memory: 4Gi
            limits:
              cpu: "4"
              memory: 8Gi
              nvidia.com/gpu: 1
