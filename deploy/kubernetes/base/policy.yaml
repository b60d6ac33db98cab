# Replace this with your own. A proxy cannot see programs, so each rule lists the binary /**.
version: 1
network_policies:
  mcp:
    endpoints:
      - { host: mcp-internal.corp.example.com, port: 8443 }
    binaries:
      - { path: "/**" }
