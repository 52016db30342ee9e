apiVersion: v1
kind: Namespace
metadata:
  name: turnwire
  labels:
    pod-security.kubernetes.io/enforce: baseline
