//! gRPC's own client and server.

use super::*;

fn calls(keys: &str, port: u16, erase: &str) {
    let bed = bed(keys);
    let _server = start_server(&bed, &[PYTHON, bed.program("grpc_echo.py"), "serve"]);
    let outcome = bed.inside(&[PYTHON, "grpc_echo.py", &format!("{HOST}:{port}")]);
    let expected = [
        "welcome",
        "HI {'length': '2'}",
        "XXXXXXXX {'length': '3000000'}",
        "NOT_FOUND no such thing",
        erase,
        "STILL HERE",
        "[] OK {'farewell': 'bye'}",
    ];
    assert_eq!(outcome.success().stdout.lines().collect::<Vec<_>>(), expected, "{outcome}");
}

#[test]
fn calls_complete_without_inspection() {
    calls("", 443, "ALL {'length': '3'}");
}

#[test]
fn a_refused_call_gets_a_status_and_the_stream_beside_it_goes_on() {
    let rules = "rules: [{allow: {method: POST, path: '/lab.Echo/{Say,Chat}'}}]";
    for port in [443, 80] {
        calls(rules, port, "PERMISSION_DENIED outgate: POST /lab.Echo/Erase not permitted by policy");
    }
}
