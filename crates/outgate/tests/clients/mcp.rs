//! The official MCP SDKs, at a private host, with a token that they never see.

use crate::NODE;
use crate::support::*;

const HOST: &str = "mcp-internal.corp.example.com";
const URL: &str = "https://mcp-internal.corp.example.com:8443/mcp";
const TOKEN: &str = "the-real-token-0123456789";
const RULES: &str = "[{allow: {method: initialize}}, {allow: {method: tools/list}}, \
    {allow: {method: tools/call, tool: read_file, arguments: {path: /docs/**}}}]";

const TRANSCRIPT: &str = "tools: read_file
contents of /docs/a.md
MCP error -32003: outgate: tools/call delete_file not permitted by policy
MCP error -32003: outgate: tools/call read_file with these arguments not permitted by policy
contents of /docs/b.md
";

fn converse(interpreter: &str, program: &str, arguments: &[&str]) {
    for replies in ["json", "sse"] {
        let bed = Bed::new();
        let (python, node) = (bed.python_libraries(), bed.node_libraries());
        let mut server = bed.python_site("mcp_server.py", HOST, "10.0.1.42", 8443);
        let server = listening(server.arg(replies).env("PYTHONPATH", &python).env("TOKEN", TOKEN));
        let endpoint = format!("host: {HOST}, port: 8443, path: /mcp, protocol: mcp, rules: {RULES}");
        bed.policy(&[rule("tools", interpreter, &[&endpoint])]);

        let secret = format!("TOKEN@{HOST}:8443");
        let flags = ["--secret", &secret, "--read", &python, "--read", &node, "--env", "PYTHONPATH"];
        let script = format!("printenv TOKEN >&2; {interpreter} {} \"$@\"", bed.program(program));
        let mut outgate = bed.sandbox(&flags, &[&["sh", "-c", &script, "sh", URL], arguments].concat());
        let outcome = outgate.env("PYTHONPATH", &python).env("TOKEN", TOKEN).run();

        assert_eq!(outcome.success().stdout, TRANSCRIPT, "{replies}: {outcome}");
        assert_eq!(outcome.denials().len(), 2, "{outcome}");
        assert!(
            !outcome.stderr_has("outgate_").stderr.contains(TOKEN) && !bed.read(bed.log()).contains(TOKEN)
        );
        assert_eq!(printed(server), ["read_file /docs/a.md", "read_file /docs/b.md"]);
    }
}

#[test]
fn the_typescript_sdk_calls_an_allowed_tool_and_reads_the_refusals() {
    converse(NODE, "mcp_client.mjs", &[]);
}

#[test]
fn the_python_sdk_does_so_in_the_newest_revision() {
    converse(PYTHON, "mcp_client.py", &["auto"]);
}

#[test]
fn the_python_sdk_does_so_with_a_handshake_and_a_session() {
    converse(PYTHON, "mcp_client.py", &["legacy"]);
}
