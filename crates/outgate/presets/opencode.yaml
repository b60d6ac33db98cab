# OpenCode: its list of models and its own provider, Zen
#
#   outgate run --preset opencode -- opencode
#
# Keep a key outside with: --secret OPENCODE_API_KEY@opencode.ai
# For another provider, add its preset or host, such as --preset claude or --allow openrouter.ai.
# Hosts: the defaults in the program of opencode-ai, less sharing and updates.
version: 1
network_policies:
  opencode:
    # Every program: the agent is installed in many places, and a rule for it would cover all that it starts.
    binaries: [{path: "/**"}]
    endpoints:
      - {host: opencode.ai, port: 443, allowed_ips: [public]}
      - {host: models.opencode.ai, port: 443, allowed_ips: [public]}
