apiVersion: v1
kind: Service
metadata:
  name: fcos
spec:
  ports:
    - name: http
      port: 80
      targetPort: http
