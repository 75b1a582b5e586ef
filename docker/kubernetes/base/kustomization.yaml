apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: fcos
    includeSelectors: true
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - autoscaler.yaml
