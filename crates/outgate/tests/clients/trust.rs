//! Clients accept the run's CA with no set-up.

use outgate_lab::{CA_BUNDLE, Response};

use crate::support::*;
use crate::{NODE, machine_says};

const URL: &str = "https://api.example.com/";
const INSPECTED: &str = "protocol: rest, access: read-only";
const FETCH: &str = "fetch('https://api.example.com/').then(reply => reply.text()).then(console.log)";

fn bed_with(keys: &str) -> Bed {
    let bed = Bed::new();
    bed.https("10.0.1.42:443");
    bed.dns().set("api.example.com", &["10.0.1.42"]);
    bed.policy(&[rule("api", ANY_PROGRAM, &[&format!("host: api.example.com, port: 443, {keys}")])]);
    bed
}

/// Asserts that the command got the page, and that outgate read its request.
#[track_caller]
fn trusts(bed: &Bed, flags: &[&str], command: &[&str]) {
    bed.sandbox(flags, command).run().success().stdout_has("hello from 10.0.1.42:443");
    let is_read = |record: &Record| record.get("http_request.http_method") == "GET";
    assert!(bed.records().iter().any(is_read), "{}", bed.read(bed.log()));
}

#[test]
fn curl_node_and_go_trust_it_and_the_hosts_store_is_unchanged() {
    let bed = bed_with(INSPECTED);
    let stores = || bed.script_outside("find /etc/ssl/certs -type f | sort | xargs cksum; ls -A ~");
    let before = stores();
    trusts(&bed, &[], &[CURL, "-sS", URL]);
    trusts(&bed, &[], &["env", "-i", CURL, "-sS", URL]);
    trusts(&bed, &[], &[NODE, "-e", FETCH]);
    trusts(&bed, &[], &["/usr/bin/go", "run", bed.program("get.go"), URL]);
    let mut agent = bed.agent(&[]);
    assert_eq!(agent.run(&format!("grep -c BEGIN {CA_BUNDLE}")), "2");
    assert_eq!(stores(), before);
}

#[test]
fn git_with_gnutls_clones() {
    let bed = bed_with("");
    assert!(machine_says("ldd $(/usr/bin/git --exec-path)/git-remote-https").contains("libcurl-gnutls"));
    bed.script_outside(
        "git init -q ../origin; cd ../origin; echo contents > file; git add file
        git -c user.name=a -c user.email=a@example.com commit -qm first; git update-server-info",
    );
    let files = bed.home().join("origin/.git");
    bed.https_with("10.0.1.42:8443", move |request| {
        std::fs::read(files.join(request.path[1..].split('?').next().unwrap()))
            .map_or(Response::not_found(), Response::ok)
    });
    bed.policy(&[rule("git", "/usr/bin/git", &[&format!("host: api.example.com, port: 8443, {INSPECTED}")])]);
    let script = "/usr/bin/git clone -q https://api.example.com:8443/ copy; cat copy/file";
    assert_eq!(bed.script_inside(&[], script).allowed(), "contents\n");
    bed.records()[1].has(&[("http_request.http_method", "GET")]);
}

#[test]
fn python_with_its_strict_defaults_trusts_it() {
    let bed = bed_with(INSPECTED);
    let python = real_path(dev_tools().join("strict-python"));
    let (prefix, name) = python.rsplit_once("/bin/").unwrap();
    let prefix = if prefix == "/usr" { prefix.into() } else { bed.expose(prefix, "python") };
    let script = "import ssl, sys, urllib.request
context = ssl.create_default_context()
assert context.verify_flags & ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen(sys.argv[1], context=context).read())";
    trusts(&bed, &[], &[&format!("{}/bin/{name}", prefix.display()), "-c", script, URL]);
}

#[test]
fn deno_trusts_it() {
    let bed = bed_with(INSPECTED);
    bed.install(dev_tools().join("node_modules/deno/deno"), "deno");
    trusts(&bed, &["--env", "DENO_NO_UPDATE_CHECK=1"], &["deno", "eval", FETCH]);
}

#[test]
fn the_systems_java_and_one_with_a_store_of_its_own_trust_it() {
    let bed = bed_with(INSPECTED);
    let jlink = real_path("/usr/bin/javac").replace("/bin/javac", "/bin/jlink");
    bed.script_outside(&format!(
        "javac {}; {jlink} --add-modules java.se,jdk.crypto.ec --output ../jdk",
        bed.program("Get.java")
    ));
    let unpacked = bed.home().join("jdk/bin/java").display().to_string();
    let bare = ["env", "-u", "JAVA_TOOL_OPTIONS"];
    trusts(&bed, &[], &[&bare[..], &["/usr/bin/java", "Get", URL]].concat());
    trusts(&bed, &[], &[&unpacked, "Get", URL]);
    let unaided = bed.sandbox(&["--read", "../jdk"], &[&bare[..], &[&unpacked, "Get", URL]].concat()).run();
    unaided.failure().stderr_has("rejected outgate's CA");
}

#[test]
fn java_trusts_it_where_only_an_earlier_approval_inspects() {
    let bed = bed_with("");
    bed.policy(&[]);
    let rule = r#"{"endpoints":[{"host":"docs.example.com","port":443,"access":"read-only"}],"binaries":["/usr/bin/java"]}"#;
    let body = format!(r#"{{"operations":[{{"addRule":{{"ruleName":"docs","rule":{rule}}}}}]}}"#);
    bed.inside(&[CURL, "-f", "policy.local/v1/proposals", "-d", &body]).success();
    bed.approve("docs.example.com");
    bed.https("93.184.216.34:443");
    bed.dns().set("docs.example.com", &["93.184.216.34"]);
    bed.inside(&["/usr/bin/java", bed.program("Get.java"), "https://docs.example.com/"])
        .stdout_has("hello from");
}

#[test]
fn chromium_through_playwright_trusts_it() {
    let bed = bed_with(INSPECTED);
    trusts(&bed, &["--read", &bed.node_libraries()], &[NODE, bed.program("load_page.mjs"), URL]);
}

#[test]
fn a_client_with_its_own_roots_is_given_a_remedy_that_works() {
    let bed = bed_with(INSPECTED);
    bed.write("roots.pem", bed.ca().pem());
    let python = format!(
        "import ssl, urllib.request as r; r.urlopen('{URL}', context=ssl.create_default_context(cafile='roots.pem'))"
    );
    let pinned = [
        &[CURL, "-sS", "--capath", "/none", "--cacert", "roots.pem", URL][..],
        &[PYTHON, "-c", &python],
        &["env", "SSL_CERT_FILE=roots.pem", "NODE_EXTRA_CA_CERTS=roots.pem", NODE, "-e", FETCH],
    ];
    for command in pinned {
        bed.inside(command).failure().stderr_has("rejected outgate's CA").stderr_has("$SSL_CERT_FILE");
    }
    trusts(&bed, &[], &["sh", "-c", &format!("curl -sS --capath /none --cacert $SSL_CERT_FILE {URL}")]);
    bed.policy(&[rule("api", ANY_PROGRAM, &["host: api.example.com, port: 443"])]);
    for command in pinned {
        bed.inside(command).allowed();
    }
}

#[test]
fn node_is_given_only_the_runs_ca_and_what_the_hosts_node_trusts() {
    let count = ["sh", "-c", "grep -c BEGIN $NODE_EXTRA_CA_CERTS"];
    let bed = bed_with(INSPECTED);
    let bare = |command: &[&str]| {
        let mut outgate = bed.sandbox(&[], command);
        outgate.env_remove("NODE_EXTRA_CA_CERTS");
        outgate
    };
    assert_eq!(bare(&count).run().allowed(), "1\n");
    bare(&[NODE, "-e", FETCH]).run().stdout_has("hello from");

    bed.policy(&[rule("api", ANY_PROGRAM, &["host: api.example.com, port: 443"])]);
    let own = bed.write("../company.pem", bed.ca().pem());
    for (name, value) in
        [("NODE_EXTRA_CA_CERTS", own.to_str().unwrap()), ("NODE_OPTIONS", "--use-openssl-ca")]
    {
        assert_eq!(bare(&count).env(name, value).run().allowed(), "2\n");
        bare(&[NODE, "-e", FETCH]).env(name, value).run().stdout_has("hello from");
    }
}
