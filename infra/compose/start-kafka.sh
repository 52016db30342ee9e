#!/bin/sh
# Formats the data folder on the first start, with the one user that provisioning needs.
set -eu

/opt/kafka/bin/kafka-storage.sh format --ignore-formatted \
    --config /etc/turnwire/kafka.properties \
    --cluster-id "$KAFKA_CLUSTER_ID" \
    --add-scram "SCRAM-SHA-256=[name=superuser,password=$KAFKA_ADMIN_PASSWORD]"

exec /opt/kafka/bin/kafka-server-start.sh /etc/turnwire/kafka.properties
