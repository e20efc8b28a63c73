# docs/fleet.md shows how to use these.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [etcd.yaml, weft.yaml]
images:
  # The image that you built from deploy/Dockerfile.
  - { name: weft, newName: registry.example.com/weft, newTag: 0.1.0 }
