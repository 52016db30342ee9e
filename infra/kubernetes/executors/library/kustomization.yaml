apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../executor, scaling.yaml]
nameSuffix: -library
labels:
  - pairs: {turnwire/executor: library}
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
                args: [executor, library, --module, turnwire_tools.library]
                envFrom:
                  - configMapRef: {name: environment}
                  - secretRef: {name: executor.library}
