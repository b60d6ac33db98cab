//! The crate as the proxy uses it.

mod fill;
mod properties;
mod scrub;
mod sign;
mod source;
mod spec;

use http::request::Parts;
use outgate_policy::Destination;
use outgate_secrets::{Error, Keys, Secrets};
use tempfile::TempDir;

const VALUE: &str = "sk-live-0123456789abcdef";
/// Every escape changes it.
const AWKWARD: &str = "p\"a\\s/s w+r&d=<é>:?#";

/// Secrets whose values are in files.
struct Run {
    secrets: Secrets,
    directory: TempDir,
}

impl Run {
    fn new(specs: &[(&str, &str)]) -> Self {
        Self::load(specs).unwrap()
    }

    /// Takes each `--secret` with its value.
    fn load(specs: &[(&str, &str)]) -> Result<Self, Error> {
        let mut run = Self { secrets: Secrets::default(), directory: tempfile::tempdir().unwrap() };
        let specs = specs.iter().map(|(spec, value)| {
            let path = run.write(spec.split('@').next().unwrap(), value);
            format!("{spec},file={}", path.display()).parse().unwrap()
        });
        run.secrets = Secrets::load(&specs.collect::<Vec<_>>())?;
        Ok(run)
    }

    fn write(&self, name: &str, value: &str) -> std::path::PathBuf {
        let path = self.directory.path().join(name);
        std::fs::write(&path, value).unwrap();
        path
    }

    fn placeholder(&self, name: &str) -> &str {
        self.secrets.placeholders().find(|(each, _)| *each == name).unwrap().1
    }

    fn open(&self, destination: &str, tls: bool) -> Result<Option<Keys>, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(self.secrets.open(&to(destination), tls))
    }

    fn keys(&self) -> Keys {
        self.open("a.example", true).unwrap().unwrap()
    }
}

fn to(text: &str) -> Destination {
    Destination::parse(text, Some(443)).unwrap()
}

fn head(uri: &str, headers: &[(&str, &str)]) -> Parts {
    let request =
        headers.iter().fold(http::Request::get(uri), |request, &(name, value)| request.header(name, value));
    request.body(()).unwrap().into_parts().0
}

/// What the server gets for a header that the client sends.
fn filled(keys: &Keys, name: &str, value: &str) -> String {
    let mut head = head("/", &[(name, value)]);
    keys.fill_head(&mut head).unwrap();
    String::from_utf8(head.headers[name].as_bytes().into()).unwrap()
}

fn scrubbed(keys: &Keys, text: &str) -> String {
    let mut scrubber = keys.scrubber();
    String::from_utf8([scrubber.push(text.to_owned().into()), scrubber.finish()].concat()).unwrap()
}

fn mask(text: &str) -> String {
    "*".repeat(text.len())
}
