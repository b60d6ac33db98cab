# GitHub, read-only: clone, fetch, API reads, GraphQL queries and downloads
#
# Keep a token outside with: --secret GH_TOKEN@api.github.com --secret GH_TOKEN@github.com
# ssh is left out, since a fetch cannot be told from a push there.
# Hosts: GitHub's documentation of what its runners reach, and those for raw files and gists.
version: 1
network_policies:
  github:
    binaries: [{path: "/**"}]
    endpoints:
      - host: github.com
        port: 443
        allowed_ips: [public]
        protocol: rest
        allow_encoded_slash: true
        rules:
          - allow: {method: GET, path: "/**"}
          # A fetch is a POST.
          - allow: {method: POST, path: "/*/*/git-upload-pack"}
          # Git LFS asks here where its objects are.
          - allow: {method: POST, path: "/*/*/info/lfs/objects/batch"}
      - {host: api.github.com, port: 443, allowed_ips: [public], access: read-only, allow_encoded_slash: true}
      - {host: api.github.com, port: 443, allowed_ips: [public], access: read-only, protocol: graphql, path: /graphql}
      # Archives, raw files and release assets.
      - {host: codeload.github.com, port: 443, allowed_ips: [public], access: read-only, allow_encoded_slash: true}
      - {host: raw.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only, allow_encoded_slash: true}
      - {host: gist.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only}
      - {host: objects.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only}
      - {host: release-assets.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only}
      # Git LFS objects.
      - {host: github-cloud.githubusercontent.com, port: 443, allowed_ips: [public], access: read-only}
      - {host: github-cloud.s3.amazonaws.com, port: 443, allowed_ips: [public], access: read-only}
