# Uses every key of the format once or more.
version: 1
metadata: {owner: platform}
filesystem_policy:
  include_workdir: true
  read_only: [/opt/tools, ~/notes]
  read_write: [/srv/cache]
landlock: {compatibility: hard_requirement}
process: {run_as_user: "1500", run_as_group: sandbox}
network_policies:
  plain:
    name: Plain TCP
    binaries: &programs
      - path: /usr/bin/curl
        harness: false
      - /opt/*/bin/{agent,helper}
    endpoints:
      - {host: db.corp.example, port: 5432, protocol: tcp, tls: skip, allow_uninspected_credentials: true}
      - {host: "*.cdn.example", ports: [80, 443], tls: passthrough, advisor_proposed: true, review: {}}
      - port: 8080
        allowed_ips:
          - public
          - 10.2.0.0/16
          - fd12::/32
  inspected:
    binaries: *programs
    endpoints:
      - host: tickets.example
        port: 443
        path: /v2/**
        protocol: rest
        enforcement: audit
        allow_encoded_slash: true
        request_body_credential_rewrite: true
        credential_binding: {provider: tickets}
        rules:
          - allow: {method: get, path: /v2/*/list, query: {state: open, tag: {any: [a*, b]}}}
        deny_rules:
          - {path: /v2/admin/**}
      - host: bucket.example
        port: 443
        protocol: rest
        access: read-write
        credential_signing: sigv4:no_body
        signing_service: s3
        signing_region: north-1
      - host: live.example
        port: 443
        protocol: websocket
        websocket_credential_rewrite: true
        rules:
          - allow: {method: GET, path: /socket}
          - allow: {operation_type: subscription}
      - host: graph.example
        port: 443
        protocol: graphql
        persisted_queries: allow_registered
        graphql_max_body_bytes: 4096
        graphql_persisted_queries:
          abc123: {operation_type: query, operation_name: Me, fields: [me]}
        rules:
          - allow: {operation_type: query, operation_name: Get*, fields: [me, team*]}
      - {host: rpc.example, port: 443, protocol: json-rpc, json_rpc: {max_body_bytes: 512}, rules: [{allow: {method: "*"}}]}
      - host: tools.example
        port: 443
        protocol: mcp
        mcp: {max_body_bytes: 512, strict_tool_names: true, allow_all_known_mcp_methods: false, versions: [2025-06-18]}
        rules:
          - allow: {method: initialize}
          - allow: {method: tools/l*}
          - allow: {method: tools/call, tool: {any: [read_*]}, arguments: {file.path: /docs/**}}
        deny_rules:
          - {method: tools/call, params: {name: read_secret}}
      - {host: sql.example, port: 5432, protocol: sql, rules: [{allow: {command: select}}]}
network_middlewares:
  redact:
    name: Redaction
    middleware: openshell/regex
    order: -1
    config: {mode: redact}
    on_error: fail_closed
    on_uninspectable: deny
    endpoints: {include: ["*.example"], exclude: [rpc.example]}
