apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: outgate
  namespace: outgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: outgate }
