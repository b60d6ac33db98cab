# Gemini CLI: Google's Gemini API and Code Assist, and logging in
#
#   outgate run --preset gemini -- gemini
#
# Keep a key outside with: --secret GEMINI_API_KEY@generativelanguage.googleapis.com
# Hosts: the defaults in the bundle of @google/gemini-cli, less Vertex AI, updates and telemetry.
version: 1
network_policies:
  gemini:
    # Every program: the agent is installed in many places, and a rule for it would cover all that it starts.
    binaries: [{path: "/**"}]
    endpoints:
      # The model, with an API key.
      - {host: generativelanguage.googleapis.com, port: 443, allowed_ips: [public]}
      # The model with a Google account, and logging in.
      - {host: cloudcode-pa.googleapis.com, port: 443, allowed_ips: [public]}
      - {host: oauth2.googleapis.com, port: 443, allowed_ips: [public]}
      # The account's name, and none of the storage and mail APIs that share this host.
      - host: www.googleapis.com
        port: 443
        allowed_ips: [public]
        rules:
          - allow: {method: GET, path: /oauth2/v2/userinfo}
