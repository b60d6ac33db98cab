apiVersion: apps/v1
kind: Deployment
metadata:
  name: outgate
  namespace: outgate
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: outgate }
  template:
    metadata:
      labels: { app.kubernetes.io/name: outgate }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than --drain-delay and --drain-timeout together.
      terminationGracePeriodSeconds: 60
      # By default a declared a.b is first looked up as the Service a in the namespace b, and may be private.
      dnsConfig:
        options: [{ name: ndots, value: "1" }]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: outgate }
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: outgate
          image: outgate
          args:
            - serve
            - --listen=0.0.0.0:3128
            - --admin=0.0.0.0:9090
            - --policy=/etc/outgate/policy/policy.yaml
            - --client=agents,token=/etc/outgate/tokens/agents
            - --ca-cert=/etc/outgate/ca/tls.crt
            - --ca-key=/etc/outgate/ca/tls.key
            - --log=-
            # Time for every node to take the pod out of the Service.
            - --drain-delay=10
            - --drain-timeout=45
          ports:
            - { name: proxy, containerPort: 3128 }
            - { name: admin, containerPort: 9090 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole directories, since a subPath mount never changes.
          volumeMounts:
            - { name: policy, mountPath: /etc/outgate/policy, readOnly: true }
            - { name: tokens, mountPath: /etc/outgate/tokens, readOnly: true }
            - { name: ca, mountPath: /etc/outgate/ca, readOnly: true }
      volumes:
        - name: policy
          configMap: { name: outgate-policy }
        - name: tokens
          secret: { secretName: outgate-tokens, defaultMode: 0440 }
        - name: ca
          secret: { secretName: outgate-ca, defaultMode: 0440 }
