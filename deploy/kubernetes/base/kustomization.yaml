# The Secrets outgate-tokens and outgate-ca are yours to make. See docs/serve.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - network-policies.yaml
configMapGenerator:
  - name: outgate-policy
    namespace: outgate
    files: [policy.yaml]
    # The name stays the same, so a new policy reaches the running pods and no tunnel is cut by a rollout.
    options: { disableNameSuffixHash: true }
