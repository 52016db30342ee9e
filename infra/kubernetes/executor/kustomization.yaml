# What all executors share. Each folder in ../executors adds a name, a module and secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml]
