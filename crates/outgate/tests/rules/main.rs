//! Request rules through the real binary: what a client is told, and what reaches the server.

mod advisor;
mod calls;
mod explain;
mod redaction;
mod rest;
#[path = "../support/mod.rs"]
mod support;
mod websocket;

use support::*;

const HOST: &str = "api.example.com";
const PUBLIC: &str = "93.184.216.34";
const PRIVATE: &str = "10.0.1.42";
const JSON: &str = "-HContent-Type:application/json";

/// An HTTPS server for [`HOST`], and a rule for every program with an endpoint for each set of keys.
struct Api {
    bed: Bed,
    server: Server,
}

impl Api {
    fn new(endpoints: &[&str]) -> Api {
        Api::at(PUBLIC, ANY_PROGRAM, endpoints)
    }

    fn at(ip: &str, program: &str, endpoints: &[&str]) -> Api {
        let bed = Bed::new();
        let server = bed.https(&format!("{ip}:443"));
        bed.dns().set(HOST, &[ip]);
        declare(&bed, program, endpoints);
        Api { bed, server }
    }

    fn curl(&self, path: &str, arguments: &[&str]) -> Outcome {
        let url = format!("https://{HOST}{path}");
        self.bed.inside(&[&[CURL, "-sS", "--path-as-is", "-w", "\n%{http_code}", &url], arguments].concat())
    }

    /// Asserts that the request is answered by the server, and returns it as the server read it.
    #[track_caller]
    fn passes(&self, path: &str, arguments: &[&str]) -> outgate_lab::Request {
        self.curl(path, arguments).stdout_has("hello from").allowed();
        self.server.requests().pop().unwrap()
    }

    /// Asserts that the request is refused for this reason and that the server sees nothing. Returns the body.
    #[track_caller]
    fn refuses(&self, path: &str, arguments: &[&str], status: u16, reason: &str) -> Record {
        let before = self.server.requests().len();
        let outcome = self.curl(path, arguments);
        assert_eq!(outcome.success().denial().reason_has(reason).engine, "l7");
        assert_eq!(self.server.requests().len(), before, "{outcome}");
        let (body, code) = outcome.stdout_has(reason).stdout.rsplit_once('\n').unwrap();
        assert_eq!(code, status.to_string(), "{outcome}");
        Record::parse(body)
    }

    /// The arguments that send this text compressed.
    fn gzipped(&self, text: &str) -> [&'static str; 4] {
        self.bed.write("body", text);
        self.bed.script_outside("gzip --force body");
        [JSON, "-HContent-Encoding:gzip", "--data-binary", "@body.gz"]
    }
}

fn declare(bed: &Bed, program: &str, endpoints: &[&str]) {
    let endpoints: Vec<_> = endpoints.iter().map(|keys| format!("host: {HOST}, port: 443, {keys}")).collect();
    if !endpoints.is_empty() {
        bed.policy(&[rule("api", program, &endpoints.iter().map(String::as_str).collect::<Vec<_>>())]);
    }
}
