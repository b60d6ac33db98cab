//! What becomes a proposal, and what it shows.

use crate::bed;
use crate::support::*;

#[test]
fn there_is_one_proposal_for_each_host_port_and_program_and_no_lookup() {
    let bed = Bed::new();
    let script = format!(
        "curl -s http://label.denied.example.com/[1-5] http://label.denied.example.com:81/ || {PYTHON} {} blocking label.denied.example.com 80",
        bed.program("sockets.py")
    );
    bed.script_inside(&[], &script).stderr_has("has 3 proposals");
    let proposals = bed.proposals();
    assert_eq!(proposals.iter().map(|proposal| proposal.get("count")).collect::<Vec<_>>(), ["5", "1", "1"]);
    assert!(proposals[0].get("command").starts_with("curl -s http://label"));
    assert!(proposals.iter().all(|proposal| !proposal.get("yaml").contains("allowed_ips")
        && proposal.get("first_seen") <= proposal.get("last_seen")));
    bed.advisor("list").stdout_has("label.denied.example.com:80");
    assert!(bed.dns().queries().is_empty());
}

#[test]
fn risks_are_flagged() {
    let bed = Bed::new();
    bed.policy(&[rule("api", CURL, &["host: api.payments.example, port: 443"])]);
    let cases = [
        ("93.184.216.34", "IP literal"),
        ("db.corp.example.com", "internal-looking"),
        ("api.payrnents.example", "resembles payments.example"),
        ("github.com.example.net", "resembles github.com"),
        ("xn--pple-43d.example", "look-alike"),
        ("a.example.com:5432", "database port"),
        ("a.example.com:6443", "cluster control port"),
        ("plain.example.org", ""),
    ];
    let urls = cases.map(|(url, _)| url).join(" ");
    bed.script_inside(
        &[],
        &format!("curl -s {urls} || {PYTHON} {} blocking plain.example.org 80", bed.program("sockets.py")),
    );
    let risks: Vec<_> = bed.proposals().iter().map(|proposal| proposal.get("risks")).collect();
    cases
        .iter()
        .zip(&risks)
        .for_each(|((_, risk), found)| assert!(found.contains(risk), "{risk} in {found}"));
    assert!(risks[7] == "[]" && risks[8].contains("interpreter"), "{risks:?}");
}

#[test]
fn nothing_is_proposed_that_no_rule_could_allow_or_that_the_user_ruled_out() {
    let bed = bed();
    let mock = bed.http("169.254.77.7:80");
    bed.dns().set("loop.example.com", &["127.0.0.1"]);
    bed.policy(&[rule(
        "own",
        CURL,
        &["host: loop.example.com, port: 80", "host: private.example.com, port: 80, allowed_ips: [public]"],
    )]);
    let urls = "http://169.254.77.7/[1-20] loop.example.com private.example.com host.openshell.internal policy.local:81";
    bed.script_inside(&[], &format!("curl -s {urls}")).stderr_has("24 denied").stderr_has("--host-port");
    assert!(bed.proposals().is_empty() && mock.connections() == 0);
}

#[test]
fn a_method_that_would_echo_a_secret_is_not_proposed() {
    let bed = bed();
    bed.policy(&[rule("own", CURL, &["host: public.example.com, port: 80, access: read-only"])]);
    let script = "for method in TRACE track PUT; do curl -s -X $method public.example.com/a; done";
    let mut outgate = bed.sandbox(&["--secret=KEY@public.example.com,http"], &["sh", "-c", script]);
    outgate.env("KEY", "long-enough").run().stderr_has("3 denied");
    assert_eq!(
        bed.proposals().iter().map(|proposal| proposal.get("requests")).collect::<Vec<_>>(),
        ["PUT /a"]
    );
}

#[test]
fn a_pending_proposal_is_listed_only_while_the_policy_does_not_allow_it() {
    let bed = bed();
    bed.dns().set("api.example.org", &[crate::PUBLIC]);
    let write = |program, endpoints: &[&str]| {
        let api = |keys| format!("host: api.example.org, port: 80, {keys}");
        bed.policy(&[rule("api", CURL, &[&api(endpoints[0])]), rule("more", program, &endpoints[1..])]);
    };
    let listed = || -> Vec<_> {
        bed.proposals().iter().map(|proposal| proposal.get("host") + &proposal.get("requests")).collect()
    };
    let (read, other, wildcard) =
        ("access: read-only", "host: b.example, port: 80", "host: '*.example.com', port: 80");
    write(CURL, &[read, other]);
    bed.script_inside(&[], "curl -s -X PUT public.example.com private.example.com api.example.org/a/1");
    let all = ["public.example.com", "private.example.com", "api.example.orgPUT /a/*"];
    assert_eq!(listed(), all);

    write(PYTHON, &["rules: [{allow: {method: PUT, path: /b/**}}]", wildcard]);
    assert_eq!(listed(), all);
    write(CURL, &["access: read-write", wildcard]);
    bed.curl("private.example.com").denied("private.example.com:80", "ssrf");
    assert_eq!(listed(), ["private.example.com"]);
    write(CURL, &[read, "host: private.example.com, port: 80"]);
    assert_eq!(listed(), [all[0], all[2]]);
}

#[test]
fn proposals_that_the_policy_allows_make_room() {
    let bed = bed();
    bed.policy(&[]);
    bed.curl("n[1-25].example.com");
    bed.policy(&[rule("own", CURL, &["host: '*.example.com', port: 80"])]);
    bed.curl("other.example.com:81");
    assert_eq!(bed.proposals().len(), 1);
}

#[test]
fn a_flood_of_names_is_bounded_and_buries_nothing() {
    let bed = bed();
    let mut agent = bed.agent(&["--allow", "private.example.com:80"]);
    agent.reaches("public.example.com");
    agent.run("curl -s 'http://n[1-600].flood.example/'");
    agent.run("sleep 0.2; curl -s later.example.org; sleep 0.2; curl -s 'http://n[1-600].example/'");
    assert!(agent.reaches("private.example.com"));
    agent.0.finish();
    let hosts: Vec<_> = bed.proposals().iter().map(|proposal| proposal.get("host")).collect();
    assert_eq!((hosts.len(), &*hosts[0], &*hosts[26]), (100, "public.example.com", "later.example.org"));
    bed.advisor("list").stderr_has("got no proposal");
    bed.advisor("forget --all").success();
    bed.curl("after.example.org");
    bed.proposal("after.example.org", "pending");
}

#[test]
fn a_hostile_name_and_command_line_stay_text_and_grant_only_that_program() {
    let bed = bed();
    bed.script_outside("n=$(printf '*\\033[2J\\n    - path: x'); cp /usr/bin/curl \"$n\"; cp /usr/bin/curl \"other$n\"; cp /usr/bin/curl '*'");
    let fetch = |program: &str| {
        bed.inside(&[
            program,
            "-sA",
            "\x1b]0;x\x07\u{9b}$(id)\nallowed_ips: [10.0.0.0/8]",
            "public.example.com",
        ])
    };
    let name = "*\x1b[2J\n    - path: x";
    let _ = (fetch(&format!("./{name}")), fetch("./*"));
    for words in ["list", "list --json", "show 1", "approve 1 2", "export"] {
        let outcome = bed.advisor(words);
        assert!(
            !outcome.success().stdout.contains(['\x1b', '\x07', '\u{9b}'])
                && !outcome.stdout.contains("\nallowed_ips"),
            "{outcome}"
        );
    }
    assert!(!bed.outgate(&["log"]).run().success().stdout.contains('\x1b'));
    bed.write(POLICY, &bed.advisor("export").stdout);
    fetch(&format!("./{name}")).allowed();
    fetch(&format!("./other{name}")).denied("public.example.com:80", "policy");
}

#[test]
fn a_new_proposal_raises_a_notification_even_while_the_terminal_is_raw() {
    let bed = Bed::new();
    let mut terminal = Terminal::open(&bed);
    terminal.press("outgate run -- sh -c 'stty raw; curl -s a.example.com; head -c1; stty sane'\n");
    let before = terminal.until("\x1b]9;outgate: proposal 1 for a.example.com:80 waits for approval\x07");
    assert!(!before.contains("DENIED"));
    assert!(terminal.press("x").prompt().contains("DENIED"));
}
