# A policy of the size that a coding agent's has. The benchmark fills in the path of its client.
version: 1
network_policies:
  model:
    endpoints:
      - { host: api.model.example.com, port: 443 }
      - { host: auth.model.example.com, port: 443 }
      - { host: "*.telemetry.example.com", port: 443 }
    binaries:
      - { path: /usr/bin/curl }
      - { path: "/opt/agent/versions/*" }
  source:
    endpoints:
      - { host: git.corp.example.com, ports: [22, 443] }
      - { host: "**.content.example.com", port: 443 }
    binaries:
      - { path: /usr/bin/git }
      - { path: "/usr/lib/git-core/*" }
  packages:
    endpoints:
      - { host: mirror.corp.example.com, port: 443 }
      - { host: files.example.org, port: 443, allowed_ips: [public] }
      - { host: docs.example.org, port: 443, advisor_proposed: true }
    binaries:
      - { path: "/usr/bin/python3*" }
      - { path: /usr/bin/curl }
  data:
    endpoints:
      - { host: db.corp.example.com, port: 5432 }
      - { port: 6379, allowed_ips: [10.20.0.0/24] }
    binaries:
      - { path: "/usr/lib/postgresql/*/bin/psql" }
  bench:
    endpoints:
      - { host: bench.corp.example.com, ports: [9, 80] }
      - { host: 10.0.1.42, port: 80 }
    binaries:
      - { path: /lab-client }
  inspected:
    endpoints:
      - host: bench.corp.example.com
        port: 443
        protocol: rest
        rules:
          - allow: { method: GET, path: "/repos/*/*/issues/**" }
          - allow: { method: POST, path: "/repos/*/*/issues" }
          - allow: { method: GET, path: /small }
        deny_rules:
          - { path: "/repos/acme/payroll/**" }
    binaries:
      - { path: /usr/bin/h2load }
