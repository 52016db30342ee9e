# Turnwire on one host. `make up` draws the secrets, provisions Kafka and starts it all.
# docs/deployment.md is the manual.
name: turnwire

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# No service sets TURNWIRE_INSTANCE: replicas made by `--scale` would share it.
x-environment: &environment
  TURNWIRE_HTTP_HOST: 0.0.0.0
  TURNWIRE_HTTP_PORT: "8080"
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: ${CAPTURE_CONTENT:-false}

x-service: &service
  <<: *confined
  build: {context: ., dockerfile: infra/Dockerfile}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 60s

x-executor: &executor
  <<: *service
  build: {context: ., dockerfile: infra/Dockerfile, target: executor}
  environment: *environment

x-vllm: &vllm
  command:
    - LiquidAI/LFM2.5-1.2B-Instruct
    - --max-model-len=8192
    - --enable-prefix-caching
    - --enable-prompt-tokens-details
    - --otlp-traces-endpoint=http://collector:4318/v1/traces
  restart: unless-stopped
  shm_size: 4g
  volumes: ["models:/root/.cache"]
  networks:
    model: {aliases: [model]}
  healthcheck:
    test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
    interval: 10s
    start_period: 30m  # The first start downloads the model.

x-vllm-environment: &vllm-environment
  VLLM_API_KEY: ${VLLM_API_KEY:?run make up}
  VLLM_NO_USAGE_STATS: "1"
  OTEL_SERVICE_NAME: vllm
  OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: http/protobuf

services:
  kafka:
    image: apache/kafka:4.4.0
    command: [sh, /etc/turnwire/start-kafka.sh]
    environment:
      KAFKA_ADMIN_PASSWORD: ${KAFKA_ADMIN_PASSWORD:?run make up}
      KAFKA_CLUSTER_ID: ${KAFKA_CLUSTER_ID:?run make up}
    restart: unless-stopped
    stop_grace_period: 30s
    volumes:
      - ./infra/compose/start-kafka.sh:/etc/turnwire/start-kafka.sh:ro
      - ./infra/compose/kafka.properties:/etc/turnwire/kafka.properties:ro
      - kafka:/var/lib/kafka/data
    ports: ["127.0.0.1:9094:9094"]
    networks: [core, executor-library, executor-recruiting]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 60s

  # It writes the files that Compose reads for the other services, so it runs first and alone.
  provision:
    <<: *confined
    profiles: [setup]
    build: {context: ., dockerfile: infra/Dockerfile}
    command: [provision]
    user: ${CREDENTIALS_OWNER:?run make up}
    environment:
      TURNWIRE_KAFKA_BOOTSTRAP: kafka:9092
      TURNWIRE_KAFKA_USERNAME: superuser
      TURNWIRE_KAFKA_PASSWORD: ${KAFKA_ADMIN_PASSWORD:?run make up}
    volumes:
      - ./infra/compose/turnwire.yaml:/etc/turnwire/turnwire.yaml:ro
      - ./infra/compose/credentials:/etc/turnwire/credentials
    networks: [core]
    depends_on:
      kafka: {condition: service_healthy}

  vllm:
    <<: *vllm
    profiles: [gpu]
    image: vllm/vllm-openai:v0.32.0
    environment: *vllm-environment
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  vllm-cpu:
    <<: *vllm
    profiles: [cpu]
    image: vllm/vllm-openai-cpu:v0.32.0
    environment:
      <<: *vllm-environment
      VLLM_CPU_KVCACHE_SPACE: "2"
    cap_add: [SYS_NICE]  # To bind its threads to cores.

  generator:
    <<: *service
    command: [generator]
    env_file: [{path: infra/compose/credentials/generator.env, required: false}]
    environment:
      <<: *environment
      TURNWIRE_CACHE_DIR: /var/cache/turnwire
      VLLM_API_KEY: ${VLLM_API_KEY:?run make up}
    volumes:
      - ./infra/compose/turnwire.yaml:/etc/turnwire/turnwire.yaml:ro
      - /var/cache/turnwire  # Unnamed, so each replica has its own.
    networks: [core, model]

  gateway:
    <<: *service
    command: [gateway, --credentials, /run/secrets]
    user: ${CREDENTIALS_OWNER:?run make up}  # Its files have mode 600.
    secrets: [client.default.env, operator.ops.env]
    environment:
      <<: *environment
      TURNWIRE_CACHE_DIR: /var/cache/turnwire
    volumes:
      - ./infra/compose/turnwire.yaml:/etc/turnwire/turnwire.yaml:ro
      - /var/cache/turnwire
    ports: ["127.0.0.1:8080:8080"]
    networks: [core]

  executor-library:
    <<: *executor
    command: [executor, library, --module, turnwire_tools.library]
    env_file: [{path: infra/compose/credentials/executor.library.env, required: false}]
    networks: [executor-library]

  executor-recruiting:
    <<: *executor
    command: [executor, recruiting, --module, turnwire_tools.recruiting]
    env_file: [{path: infra/compose/credentials/executor.recruiting.env, required: false}]
    networks: [executor-recruiting]

  collector:
    <<: *confined
    image: otel/opentelemetry-collector:0.152.0
    restart: unless-stopped
    volumes: ["./infra/compose/collector.yaml:/etc/otelcol/config.yaml:ro"]
    ports: ["127.0.0.1:4318:4318"]
    networks: [core, model, monitoring, executor-library, executor-recruiting]

  jaeger:
    image: jaegertracing/jaeger:2.15.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]
    networks: [monitoring]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./infra/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    networks: [core, monitoring, executor-library, executor-recruiting]

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make up}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/turnwire/dashboards/turnwire.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./infra/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/turnwire.yaml:ro
      - ./infra/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/turnwire.yaml:ro
      - ./infra/grafana/turnwire.json:/etc/turnwire/dashboards/turnwire.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    networks: [monitoring]

networks:
  core:
  model:
  monitoring:
  # `internal` leaves no route out. Drop it for an executor whose tools call other hosts.
  executor-library: {internal: true}
  executor-recruiting: {internal: true}

secrets:
  client.default.env: {file: infra/compose/credentials/client.default.env}
  operator.ops.env: {file: infra/compose/credentials/operator.ops.env}

volumes:
  kafka:
  models:
  prometheus:
  grafana:
