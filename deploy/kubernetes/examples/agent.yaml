# An agent behind the proxy. The Secret holds the proxy's URL, with the token and the Service's address.
apiVersion: v1
kind: Pod
metadata:
  name: agent
  namespace: agents
spec:
  automountServiceAccountToken: false
  # The proxy resolves names. This makes any other lookup fail at once instead of timing out.
  dnsPolicy: None
  dnsConfig: { nameservers: [127.0.0.1] }
  containers:
    - name: agent
      image: your-agent
      env:
        - { name: https_proxy, valueFrom: { secretKeyRef: { name: outgate, key: url } } }
        - { name: http_proxy, value: $(https_proxy) }
        - { name: HTTPS_PROXY, value: $(https_proxy) }
        - { name: HTTP_PROXY, value: $(https_proxy) }
        - { name: no_proxy, value: "localhost,127.0.0.1,::1" }
        - { name: NODE_USE_ENV_PROXY, value: "1" }
