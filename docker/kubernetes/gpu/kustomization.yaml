apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - scaled-object.yaml
images:
  - name: fcos
    newTag: gpu
patches:
  - path: deployment.yaml
  # KEDA makes its own autoscaler, and two would fight.
  - patch: |
      $patch: delete
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata:
        name: fcos
