#!/bin/sh
# Adds to .env whatever docker-compose.yml needs and it lacks. Run it from the repository's root.
set -eu
umask 077

random() { od -An -N"$1" -tx1 /dev/urandom | tr -d ' \n'; }
default() { grep -qs "^$1=" .env || echo "$1=$2" >>.env; }

default COMPOSE_PROFILES "${COMPOSE_PROFILES:-gpu}"
default CREDENTIALS_OWNER "$(id -u):$(id -g)"
default KAFKA_CLUSTER_ID "$(random 16)"
default KAFKA_ADMIN_PASSWORD "$(random 24)"
default VLLM_API_KEY "$(random 24)"
default GRAFANA_PASSWORD "$(random 24)"

# Docker would create it for root.
mkdir -p infra/compose/credentials
