#!/bin/sh
# Ends once Temporal serves the namespace. The server listens before it is ready, and learns of a new namespace late.
set -eu

namespace=${TEMPORAL_NAMESPACE:-default}
for _ in $(seq 60); do
    temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 ||
        temporal operator namespace create --namespace "$namespace" --retention 720h || true
    temporal workflow count --namespace "$namespace" && exit 0
    sleep 2
done
exit 1
