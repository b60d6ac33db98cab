//! Every secret of a run, and where each is bound.

use std::fmt;
use std::sync::Arc;

use outgate_policy::Destination;

use crate::keys::Key;
use crate::source::Source;
use crate::{Error, Keys, Problem, Spec, placeholder};

#[derive(Default)]
pub struct Secrets(Vec<Arc<Secret>>);

pub(crate) struct Secret {
    pub name: String,
    pub placeholder: String,
    source: Arc<Source>,
    bindings: Vec<Arc<Spec>>,
}

impl Secrets {
    /// Reads every value, running commands one after another. It starts no thread.
    pub fn load(specs: &[Spec]) -> Result<Self, Error> {
        Self::load_seeded(specs, None)
    }

    /// The same seed gives the same placeholders, which a program may therefore save.
    pub fn load_seeded(specs: &[Spec], seed: Option<&[u8]>) -> Result<Self, Error> {
        let mut secrets = Self::default();
        for Spec { name, .. } in specs {
            if !secrets.0.iter().any(|secret| secret.name == *name) {
                let bindings = specs.iter().filter(|spec| spec.name == *name).cloned().map(Arc::new);
                let secret =
                    Secret::load(name, bindings.collect(), seed).map_err(|problem| problem.of(name))?;
                secrets.0.push(secret.into());
            }
        }
        Ok(secrets)
    }

    /// Uses placeholders that clients can know in advance, and that every replica shares.
    pub fn with_fixed_placeholders(mut self) -> Self {
        for secret in self.0.iter_mut().filter_map(Arc::get_mut) {
            secret.placeholder = format!("outgate-secret-{}-placeholder", secret.name);
        }
        self
    }

    /// Some of the secrets, which keep sharing their values with the rest.
    pub fn only(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|secret| is_wanted(&secret.name)).cloned().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each variable to set inside, and its placeholder.
    pub fn placeholders(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|secret| (secret.name.as_str(), secret.placeholder.as_str()))
    }

    pub fn bound(&self, to: &Destination) -> bool {
        self.0.iter().any(|secret| secret.is_bound(to))
    }

    /// The current values for one request, if any secret is bound to `to`. `tls` says that the server's
    /// certificate is verified. Without it, a secret that lacks the `http` option is only scrubbed.
    pub async fn open(&self, to: &Destination, tls: bool) -> Result<Option<Keys>, Error> {
        let mut keys = Vec::new();
        for secret in self.0.iter().filter(|secret| secret.is_bound(to)) {
            let usable = secret.bindings.iter().filter(|spec| spec.binds(to) && (tls || spec.plain_http));
            let bindings: Vec<_> = usable.cloned().collect();
            let values = if bindings.is_empty() {
                secret.source.known()
            } else {
                secret.source.current().await.map_err(|problem| problem.of(&secret.name))?
            };
            keys.push(Key { secret: secret.clone(), values, bindings });
        }
        Ok((!keys.is_empty()).then(|| Keys::new(keys)))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().flat_map(|secret| &secret.bindings)).finish()
    }
}

impl Secret {
    fn load(name: &str, bindings: Vec<Arc<Spec>>, seed: Option<&[u8]>) -> Result<Self, Problem> {
        let origin = agreed(&bindings, "where the value comes from", |spec| spec.origin.as_ref())?;
        let prefix = agreed(&bindings, "the prefix", |spec| spec.prefix.as_deref())?;
        let same_length = bindings.iter().any(|spec| spec.same_length);
        let source = Source::load(name, origin.cloned())?;
        let placeholder = placeholder::new((name, seed), source.known().current(), prefix, same_length)?;
        Ok(Self { name: name.into(), placeholder, source: source.into(), bindings })
    }

    fn is_bound(&self, to: &Destination) -> bool {
        self.bindings.iter().any(|spec| spec.binds(to))
    }
}

/// A setting of the secret as a whole, which any of its bindings may give.
fn agreed<'a, T: PartialEq>(
    bindings: &'a [Arc<Spec>],
    what: &'static str,
    get: impl Fn(&'a Spec) -> Option<T>,
) -> Result<Option<T>, Problem> {
    let mut given = bindings.iter().filter_map(|spec| get(spec));
    let first = given.next();
    if given.all(|other| Some(other) == first) { Ok(first) } else { Err(Problem::Conflict(what)) }
}
