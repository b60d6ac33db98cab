//! Large bodies pass whole, and outgate's memory does not grow with them.

use super::*;

const MAX_GROWTH_KIB: u64 = 24 << 10;

/// Runs commands in a sandbox, and checks how much outgate's peak memory grows after the first.
#[track_caller]
fn in_flat_memory(bed: &Bed, commands: &[String]) -> Vec<String> {
    let mut agent = bed.agent(&[]);
    let peak_kib = |agent: &Agent| -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", agent.0.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    agent.run(&format!("curl -s https://{HOST}/hello"));
    let before = peak_kib(&agent);
    let results = commands.iter().map(|command| agent.run(command)).collect();
    let after = peak_kib(&agent);
    println!("peak memory went from {before} to {after} KiB");
    assert!(after - before < MAX_GROWTH_KIB);
    agent.0.finish().allowed();
    results
}

#[test]
fn a_gibibyte_is_uploaded_after_an_expectation() {
    let bed = bed(EVERYTHING);
    let _site = site(&bed);
    bed.script_outside("truncate -s 1G large; echo start | dd of=large conv=notrunc");
    let sum = bed.script_outside("openssl sha256 -r large")[..64].to_owned();
    let upload =
        format!("curl -sS -H Expect:100-continue -T large {}", Mix { client: 1, port: 443 }.curl("/sum"));
    assert_eq!(in_flat_memory(&bed, &[upload]), [sum]);
}

#[test]
fn a_slow_reader_holds_the_server_back() {
    let bed = bed(EVERYTHING);
    let _nginx = super::nginx::nginx(&bed);
    bed.script_outside("truncate -s 100M large");
    let download =
        |mix: Mix| format!("curl -sS {} | (sleep 0.5; cmp - large && echo same)", mix.curl("/large"));
    let downloads: Vec<_> = Mix::all().filter(|mix| mix.is_tls()).map(download).collect();
    assert_eq!(in_flat_memory(&bed, &downloads), ["same"; 4]);
}

#[test]
fn git_clones_and_pushes() {
    let bed = bed("rules: [{allow: {method: '*', path: '/git/**'}}, {allow: {method: GET, path: /hello}}]");
    let _site = site(&bed);
    let commit =
        |mebibytes| format!("head -c {mebibytes}M /dev/urandom >data && git add data && git commit -qm data");
    let settings = "[user]\nname=Lab\nemail=lab@example.com\n[core]\ncompression=0\nbigFileThreshold=1m\n";
    bed.write("settings", settings);
    let include = format!("--config include.path={}", bed.project().join("settings").display());
    for (client, port, version) in [(1, 443, "HTTP/1.1"), (2, 442, "HTTP/2")] {
        let first = bed.script_outside(&format!(
            "rm -rf ../git clone; mkdir ../git; cd ../git; git init -q repo; cd repo; cat >>.git/config <<END\n{settings}END
            {}; git rev-parse HEAD",
            commit(scaled(40, 300))
        ));
        let url = Mix { client, port }.url("/git/repo");
        let clone = format!(
            "git clone -q {include} --config http.version={version} {url} clone && cd clone && git rev-parse HEAD"
        );
        let push =
            format!("{} && git push -q origin HEAD:pushed && git rev-parse HEAD", commit(scaled(40, 200)));
        let heads = in_flat_memory(&bed, &[clone, push]);
        assert_eq!(heads, [first.trim(), bed.script_outside("git -C ../git/repo rev-parse pushed").trim()]);
    }
}
