# `outgate run` in a pod. Each node needs deploy/seccomp/outgate-run.json in the kubelet's seccomp directory.
apiVersion: v1
kind: Pod
metadata:
  name: job
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  # An unmasked /proc needs it.
  hostUsers: false
  containers:
    - name: job
      image: your-job-with-outgate
      command: [outgate, run, --fail-on-denial, --policy=/etc/outgate/policy.yaml, --, make, test]
      workingDir: /project
      env:
        - { name: XDG_STATE_HOME, value: /state }
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
        procMount: Unmasked
        seccompProfile: { type: Localhost, localhostProfile: outgate-run.json }
        appArmorProfile: { type: Unconfined }
      volumeMounts:
        - { name: project, mountPath: /project }
        - { name: state, mountPath: /state }
  volumes:
    - { name: project, emptyDir: {} }
    - { name: state, emptyDir: {} }
