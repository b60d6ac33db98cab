# Codex: OpenAI's API, and logging in with ChatGPT
#
#   outgate run --preset codex -- codex --no-daemon --sandbox danger-full-access
#
# Codex's own sandbox cannot start inside outgate's, which then does the confining.
# Keep a key outside with: --secret OPENAI_API_KEY@api.openai.com
# For a login in the browser, add: --publish 1455
# Hosts: the defaults in the program of @openai/codex, less updates and telemetry.
version: 1
network_policies:
  codex:
    # Every program: the agent is installed in many places, and a rule for it would cover all that it starts.
    binaries: [{path: "/**"}]
    endpoints:
      # The model, with an API key.
      - {host: api.openai.com, port: 443, allowed_ips: [public]}
      # The model with a ChatGPT account, and logging in.
      - {host: chatgpt.com, port: 443, allowed_ips: [public]}
      - {host: auth.openai.com, port: 443, allowed_ips: [public]}
