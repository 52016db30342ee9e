apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: turnwire

resources:
  - namespace.yaml
  - network-policies.yaml
  - model.yaml
  - generator.yaml
  - gateway.yaml
  - executors/library
  - executors/recruiting

# Point these at the registry that you pushed infra/Dockerfile's two images to.
images:
  - {name: turnwire, newName: registry.example.com/turnwire, newTag: 0.2.0}
  - {name: turnwire-executor, newName: registry.example.com/turnwire-executor, newTag: 0.2.0}

configMapGenerator:
  - name: configuration
    files: [turnwire.yaml]
  - name: environment
    literals:
      - TURNWIRE_HTTP_HOST=0.0.0.0
      - TURNWIRE_HTTP_PORT=8080
      - OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.monitoring:4318
