#!/bin/sh
# Checks a running Compose stack from outside. Run it from the repository's root.
set -eu

value() { sed -n "s/^$1=//p" "$2"; }
fetch() { curl --silent --show-error --fail "$@"; }

# expect DESCRIPTION PATTERN COMMAND...: the command must print the pattern within about a minute.
expect() {
    description=$1 pattern=$2
    shift 2
    for _ in $(seq 20); do
        if output=$("$@" 2>&1) && echo "$output" | grep -Eq "$pattern"; then
            echo "ok: $description"
            return
        fi
        sleep 3
    done
    printf 'FAILED: %s\n%s\n' "$description" "$output" >&2
    exit 1
}

trace_id=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')

ask() {
    fetch --max-time 300 http://127.0.0.1:8080/v1/chat/completions \
        -H "Authorization: Bearer $(value TURNWIRE_API_KEY infra/compose/credentials/client.default.env)" \
        -H "traceparent: 00-$trace_id-0000000000000001-01" \
        -H 'Content-Type: application/json' \
        -d '{"model": "librarian",
             "messages": [{"role": "user", "content": "Use lookup_hours for the central branch."}]}'
}
trace() { fetch "http://127.0.0.1:16686/api/traces/$trace_id"; }
query() { fetch http://127.0.0.1:9090/api/v1/query --data-urlencode "query=$1"; }
dashboard() {
    fetch --user "admin:$(value GRAFANA_PASSWORD .env)" http://127.0.0.1:3000/api/dashboards/uid/turnwire
}

expect "a turn gives the tool's answer" '9(:00| ?[AaPp])' ask
expect "Jaeger has the tool's span" 'execute_tool lookup_hours' trace
expect "Jaeger has vLLM's span" 'llm_request' trace
expect "Prometheus scrapes four services" '"4"' query 'count(count by (job) (up == 1))'
expect "Grafana has the dashboard" '"title": ?"Turnwire"' dashboard

trap 'docker compose up --detach --scale executor-library=1 executor-library' EXIT
docker compose up --wait --scale executor-library=3 executor-library
expect "Prometheus finds three replicas" '"3"' query 'sum(up{job="turnwire-executor-library"})'
expect "a turn runs on the scaled executor" '9(:00| ?[AaPp])' ask
