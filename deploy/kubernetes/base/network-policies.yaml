# The agents reach the proxy and nothing else. They get no DNS, since the cluster's resolver would carry
# whatever they put in a name to its owner. Nothing connects in, since the replies would be a way out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-through-outgate
  namespace: agents
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: outgate }
          podSelector:
            matchLabels: { app.kubernetes.io/name: outgate }
      ports:
        - { protocol: TCP, port: 3128 }
---
# Only the agents use the proxy, and only monitoring reads its metrics. Its own way out is its policy's to limit.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: outgate
  namespace: outgate
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: outgate }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: agents }
      ports:
        - { protocol: TCP, port: 3128 }
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports:
        - { protocol: TCP, port: 9090 }
