apiVersion: v1
kind: Namespace
metadata:
  name: outgate
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels:
    # A privileged pod, or one on the host's network, would get round the NetworkPolicy.
    pod-security.kubernetes.io/enforce: baseline
    pod-security.kubernetes.io/warn: baseline
