apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../executor, scaling.yaml]
nameSuffix: -recruiting
labels:
  - pairs: {turnwire/executor: recruiting}
    includeSelectors: true
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: executor
      spec:
        template:
          spec:
            containers:
              - name: executor
                args: [executor, recruiting, --module, turnwire_tools.recruiting]
                envFrom:
                  - configMapRef: {name: environment}
                  - secretRef: {name: executor.recruiting}
