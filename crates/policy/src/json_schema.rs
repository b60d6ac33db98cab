//! JSON Schemas for editors. Their keys and words come from the tables that the readers use.

use serde_json::{Map, Value, json};

use crate::denial::Engine;
use crate::rules::{MCP_REVISIONS, OPERATIONS};
use crate::yaml::schema::{self as keys, Section};

const DRAFT: &str = "http://json-schema.org/draft-07/schema#";

/// It checks keys, types and words. What depends on several keys at once is left to the loader.
pub fn policy_schema() -> Value {
    let mut schema = json!({"$schema": DRAFT, "title": "outgate policy"});
    extend(&mut schema, mapping(&keys::TOP));
    extend(
        &mut schema,
        json!({"type": "object", "anyOf": [{"required": ["version"]}, {"required": ["preset"]}]}),
    );
    schema["definitions"] = json!({"matcher": mapping(&keys::MATCHER)});
    schema
}

pub fn cases_schema() -> Value {
    let mut case = required(&keys::CASE, "expect");
    case["oneOf"] = json!([{"required": ["host"]}, {"required": ["url"]}]);
    json!({"$schema": DRAFT, "title": "outgate test cases", "type": "array", "minItems": 1, "items": case})
}

/// The schema of a key's value and a sentence about it. `None` for a key that is not described here.
fn value(section: &Section, key: &str) -> Option<(Value, &'static str)> {
    let matcher = || json!({"$ref": "#/definitions/matcher"});
    let globs = || json!({"anyOf": [text(), required(&keys::ANY, "any")]});
    let port = || number(1, u16::MAX.into());
    let is = |other: &Section| section.name == other.name;
    Some(match key {
        "metadata" | "review" => (json!({}), "Ignored."),
        "name" | "description" if !is(&keys::PARAMS) => (text(), "For people to read."),
        "version" => (json!({"enum": [1, "1"]}), "The format's version."),
        "preset" => (mapping(&keys::PRESET), "The header of a preset, in place of `version`."),

        "filesystem_policy" => (mapping(&keys::FILESYSTEM), "The files that the command sees."),
        "include_workdir" => (flag(), "Makes the working directory writable."),
        "read_only" | "read_write" => (list(text()), "Paths, absolute or starting with `~`."),
        "landlock" => (mapping(&keys::LANDLOCK), "What the kernel must enforce."),
        "compatibility" => (words(keys::COMPATIBILITIES), "Whether an older Landlock will do."),
        "process" => (mapping(&keys::PROCESS), "The ids seen inside."),
        "run_as_user" | "run_as_group" => (
            json!({"anyOf": [words(&["sandbox"]), number(1, (u32::MAX - 1).into())]}),
            "`sandbox`, or a number.",
        ),

        "network_policies" => (map(mapping(&keys::RULE)), "Rules by key."),
        "endpoints" if is(&keys::RULE) => {
            let mut endpoint = mapping(&keys::ENDPOINT);
            let either = |a: &str, b: &str| json!({"anyOf": [{"required": [a]}, {"required": [b]}]});
            endpoint["allOf"] = json!([either("host", "allowed_ips"), either("port", "ports")]);
            (list(endpoint), "Where the rule's programs may connect.")
        }
        "binaries" => (
            list(json!({"anyOf": [text(), required(&keys::BINARY, "path")]})),
            "The programs that may connect.",
        ),
        "path" if is(&keys::BINARY) => (text(), "An executable, or a glob. `/**` is every program."),
        "harness" | "allow_uninspected_credentials" => (flag(), "Ignored."),
        "host" if is(&keys::CASE) => (text(), "HOST or HOST:PORT. The port defaults to 443."),
        "host" => (text(), "A name, address or wildcard. A declared exact name may be private."),
        "port" if is(&keys::CASE) => (port(), "The TCP port."),
        "port" => (number(0, u16::MAX.into()), "The TCP port."),
        "ports" => (list(port()), "Several TCP ports."),
        "allowed_ips" => (list(text()), "The only addresses to dial: addresses, ranges and `public`."),
        "advisor_proposed" => (flag(), "The sandboxed program chose the host, so it must be public."),
        "protocol" => (words(keys::PROTOCOLS), "How requests are read."),
        "tls" => (words(keys::TLS_MODES), "`skip` keeps outgate from opening the connection."),
        "enforcement" => (words(keys::ENFORCEMENTS), "`audit` logs a violation and lets it pass."),
        "access" => (words(keys::ACCESSES), "Shorthand for `rules`."),
        "rules" => (list(required(&keys::ALLOW, "allow")), "The requests that may pass."),
        "allow" => (matcher(), "All the keys must match."),
        "deny_rules" => (list(matcher()), "The requests that never pass."),
        "path" => (text(), "A glob over the request's path."),
        "allow_encoded_slash" => (flag(), "Lets `%2F` into paths."),

        "request_body_credential_rewrite" => (flag(), "Fills secrets into request bodies."),
        "websocket_credential_rewrite" => (flag(), "Fills secrets into WebSocket messages."),
        "credential_binding" => (required(&keys::BINDING, "provider"), "outgate denies such an endpoint."),
        "provider" => (text(), "A provider of OpenShell's gateway."),
        "credential_signing" => (words(keys::SIGNINGS), "Signs requests for AWS."),
        "signing_service" | "signing_region" => (text(), "What requests are signed for."),

        "persisted_queries" => (words(keys::PERSISTED_MODES), "Whether registered GraphQL queries may pass."),
        "graphql_persisted_queries" => {
            (map(required(&keys::PERSISTED_QUERY, "operation_type")), "Registered queries by id or hash.")
        }
        "graphql_max_body_bytes" | "max_body_bytes" => (number(0, u32::MAX.into()), "The largest body."),
        "json_rpc" => (mapping(&keys::JSON_RPC), "Options of `protocol: json-rpc`."),
        "mcp" => (mapping(&keys::MCP), "Options of `protocol: mcp`."),
        "strict_tool_names" => (flag(), "Refuses tools with unusual names."),
        "allow_all_known_mcp_methods" => (flag(), "Allows every method of the standard."),
        "versions" => (list(words(MCP_REVISIONS)), "The allowed MCP revisions."),

        "method" => (text(), "An HTTP, JSON-RPC or MCP method."),
        "query" => (map(globs()), "Globs by the name of a query parameter."),
        "command" => (text(), "A SQL verb. outgate denies an endpoint with SQL rules."),
        "operation_type" if is(&keys::MATCHER) => (words(keys::OPERATIONS_OR_ANY), "The kind of operation."),
        "operation_type" => (words(OPERATIONS), "The kind of operation."),
        "operation_name" => (text(), "The name of the GraphQL operation."),
        "fields" => (list(text()), "The root fields of the GraphQL operation."),
        "tool" | "name" => (globs(), "The tool of an MCP `tools/call`."),
        "params" => (mapping(&keys::PARAMS), "Another way to name the tool."),
        "arguments" => (map(globs()), "Globs by the name of a tool's argument."),
        "any" => (list(text()), "Globs, of which one must match."),

        "network_middlewares" => (map(middleware()), "Middlewares by key."),
        "middleware" => (text(), "The built-in `openshell/regex`, or an external service."),
        "order" => (number(i32::MIN.into(), i32::MAX.into()), "Lowest first."),
        "config" => (map(json!({})), "The middleware's own settings."),
        "mode" => (words(keys::REDACTION_MODES), "What is done to a key that is found."),
        "on_error" => (words(keys::ERROR_MODES), "What becomes of a body that it cannot read."),
        "on_uninspectable" => {
            (words(keys::UNREAD_MODES), "What becomes of a connection that it cannot read.")
        }
        "endpoints" => (required(&keys::SELECTOR, "include"), "The hosts that it applies to."),
        "include" | "exclude" => (list(text()), "Names, addresses and wildcards."),

        "url" => (text(), "The request's URL, in place of `host`."),
        "binary" => (json!({"anyOf": [text(), list(text())]}), "The program, and then its ancestors."),
        "resolves_to" => (json!({"anyOf": [text(), list(text())]}), "The answers for the name."),
        "headers" => (map(text()), "The request's headers."),
        "body" => (text(), "The request's body, such as JSON in quotes."),
        "expect" => (words(keys::VERDICTS), "The decision."),
        "engine" => (words(&Engine::ALL.map(Engine::as_str)), "What must deny it."),
        "rule" => (text(), "The key of the rule that must decide."),
        _ => return None,
    })
}

fn middleware() -> Value {
    let mut schema = mapping(&keys::MIDDLEWARE);
    schema["required"] = json!(["middleware", "endpoints"]);
    schema["if"] = json!({"properties": {"middleware": {"const": keys::BUILT_IN_MIDDLEWARE}}});
    schema["then"] = json!({"properties": {"config": mapping(&keys::REDACTION)}});
    schema
}

/// A key that is not described takes no value, which the tests notice.
fn mapping(section: &Section) -> Value {
    let property = |key: &&str| {
        let described = value(section, key).map(|(mut schema, description)| {
            schema["description"] = description.into();
            schema
        });
        ((*key).to_owned(), described.unwrap_or(false.into()))
    };
    let properties: Map<_, _> = section.keys.iter().map(property).collect();
    json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
}

fn required(section: &Section, key: &str) -> Value {
    let mut schema = mapping(section);
    schema["required"] = json!([key]);
    schema
}

fn extend(schema: &mut Value, more: Value) {
    if let (Value::Object(schema), Value::Object(more)) = (schema, more) {
        schema.extend(more);
    }
}

fn map(values: Value) -> Value {
    json!({"type": ["object", "null"], "additionalProperties": values})
}

fn list(items: Value) -> Value {
    json!({"type": ["array", "null"], "items": items})
}

/// The readers take any scalar as text.
fn text() -> Value {
    json!({"type": ["string", "number", "boolean", "null"]})
}

fn flag() -> Value {
    json!({"anyOf": [{"type": "boolean"}, {"type": "string", "pattern": any_case(&["true", "false"])}]})
}

fn number(least: i64, most: i64) -> Value {
    json!({"type": ["integer", "string", "null"], "minimum": least, "maximum": most, "pattern": "^([+-]?[0-9]+)?$"})
}

/// The list is for completion, and the pattern allows any letter case.
fn words(words: &[&str]) -> Value {
    json!({"anyOf": [{"enum": words}, {"type": "string", "pattern": any_case(words)}, {"type": "null"}]})
}

fn any_case(words: &[&str]) -> String {
    let letter = |c: char| match c {
        'a'..='z' => format!("[{c}{}]", c.to_ascii_uppercase()),
        '*' => "[*]".into(),
        _ => c.into(),
    };
    let words: Vec<String> = words.iter().map(|word| word.chars().map(letter).collect()).collect();
    format!("^({})$", words.join("|"))
}
