# Claude Code: Anthropic's API, and logging in
#
#   outgate run --preset claude -- claude
#
# Keep a key outside with: --secret ANTHROPIC_API_KEY@api.anthropic.com
# Hosts: "Network access requirements" in code.claude.com/docs/en/network-config, less updates, plugins and the changelog.
version: 1
network_policies:
  claude:
    # Every program: the agent is installed in many places, and a rule for it would cover all that it starts.
    binaries: [{path: "/**"}]
    endpoints:
      - {host: api.anthropic.com, port: 443, allowed_ips: [public]}
      # Logging in, with a claude.ai or a Console account.
      - {host: claude.ai, port: 443, allowed_ips: [public]}
      - {host: platform.claude.com, port: 443, allowed_ips: [public]}
