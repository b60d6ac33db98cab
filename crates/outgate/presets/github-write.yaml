# GitHub, read and write: also push over HTTPS and ssh, API writes and uploads
#
# The command can write to any repository that it has a credential for, a stranger's included.
# Keep a token outside with: --secret GH_TOKEN@api.github.com --secret GH_TOKEN@github.com
# For ssh, add --ssh-agent.
# Hosts: those of the `github` preset, and those for ssh and uploads.
version: 1
network_policies:
  github-write:
    binaries: [{path: "/**"}]
    endpoints:
      # Each names a protocol, since a plain endpoint would add nothing beside the `github` preset.
      - {host: github.com, port: 443, allowed_ips: [public], access: full, protocol: rest, allow_encoded_slash: true}
      - {host: api.github.com, port: 443, allowed_ips: [public], access: full, protocol: rest, allow_encoded_slash: true}
      - host: api.github.com
        port: 443
        allowed_ips: [public]
        access: full
        protocol: graphql
        path: /graphql
        graphql_max_body_bytes: 1048576
      - {host: uploads.github.com, port: 443, allowed_ips: [public], access: full, protocol: rest}
      # ssh, also on the HTTPS port.
      - {host: github.com, port: 22, allowed_ips: [public]}
      - {host: ssh.github.com, port: 443, allowed_ips: [public]}
      # Archives, raw files and release assets.
      - {host: codeload.github.com, port: 443, allowed_ips: [public], access: read-only, allow_encoded_slash: true}
      - {host: raw.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only, allow_encoded_slash: true}
      - {host: gist.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only}
      - {host: objects.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only}
      - {host: release-assets.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only}
      # Git LFS objects.
      - {host: lfs.github.com, port: 443, allowed_ips: [public], access: read-write}
      - {host: github-cloud.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only}
      - {host: github-cloud.s3.amazonaws.com, port: 443, allowed_ips: [public], access: read-write}
