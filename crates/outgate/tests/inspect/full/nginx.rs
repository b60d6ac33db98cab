//! nginx as the server.

use super::*;

pub fn nginx(bed: &Bed) -> Running {
    write_identity(bed);
    let settings = bed.write("nginx.conf", include_str!("nginx.conf"));
    let nginx =
        bed.command_in(Side::World, "nginx").args(["-e", "stderr", "-p", ".", "-c"]).arg(settings).start();
    eventually("nginx to listen", || bed.connect(Side::Host, "10.0.1.42:443").ok());
    nginx
}

#[test]
fn no_request_is_lost_or_repeated_when_the_server_retires_connections() {
    let bed = bed(EVERYTHING);
    let _nginx = nginx(&bed);
    bed.write("form", "a=1");
    for (done, mix) in Mix::all().enumerate() {
        let load = if mix.client == 1 { ["--h1", "--clients=2"] } else { ["--clients=1", "-m8"] };
        let mut h2load = bed.sandbox(&[], &["h2load", "--requests=300", "--data=form", &mix.url("/ok")]);
        h2load.args(load).run().stdout_has("300 succeeded").stdout_has("300 2xx").allowed();
        let logged = || bed.read("access.log").matches("POST /ok").count();
        assert_eq!(
            eventually("the log", || Some(logged()).filter(|&count| count >= 300 * (done + 1))),
            300 * (done + 1)
        );
    }
}

#[test]
fn files_heads_and_ranges_keep_their_lengths() {
    let bed = bed(EVERYTHING);
    let _nginx = nginx(&bed);
    let sum = bed.script_outside("head -c 5000000 /dev/urandom | tee large | sha256sum");
    for mix in Mix::all() {
        let script = format!(
            "curl -sS {0} | sha256sum; curl -sSI {0} | grep -io 'content-length: [0-9]*' | cut -c17-
            curl -sS -r 10-19 {0} | wc -c; curl -sS -z large -w '%{{http_code}}' {0}",
            mix.curl("/large")
        );
        assert_eq!(bed.script_inside(&[], &script).allowed(), format!("{sum}5000000\n10\n304"), "{mix:?}");
    }
}

#[test]
fn an_answer_in_the_middle_of_an_upload_arrives() {
    let bed = bed(EVERYTHING);
    let _nginx = nginx(&bed);
    bed.script_outside("truncate -s 50M large");
    for mix in Mix::streaming() {
        curl(&bed, &[], &format!("-H Expect: -T large {}", mix.curl("/ok")))
            .success()
            .stdout_has("413 Request Entity Too Large");
    }
}
