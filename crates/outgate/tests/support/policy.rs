//! Short ways to write a policy.

/// A `binaries` entry that matches every program.
pub const ANY_PROGRAM: &str = "/**";

/// One entry of `network_policies`, for one program. Each endpoint is the inside of a YAML flow mapping, such
/// as `"host: a.example.com, port: 443"`.
pub fn rule(name: &str, program: &str, endpoints: &[&str]) -> String {
    let endpoints: String = endpoints.iter().map(|endpoint| format!("      - {{ {endpoint} }}\n")).collect();
    format!("  {name}:\n    endpoints:\n{endpoints}    binaries:\n      - {{ path: \"{program}\" }}\n")
}

pub fn with_rules(rules: &[String]) -> String {
    let rules = if rules.is_empty() { " {}\n".into() } else { format!("\n{}", rules.concat()) };
    format!("version: 1\nnetwork_policies:{rules}")
}
