//! Reads `NAME@HOST[:PORT][,OPTION]…`.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fmt, iter};

use http::HeaderName;
use outgate_policy::{Destination, Host, HostError};

use crate::command::Command;

/// Headers that route or frame a request.
const STRUCTURAL_HEADERS: &[&str] =
    &["connection", "content-length", "host", "te", "trailer", "transfer-encoding", "upgrade"];

/// One `--secret`.
#[derive(Clone)]
pub struct Spec {
    pub(crate) name: String,
    host: Host,
    port: Option<u16>,
    /// Without one, the value is in the environment.
    pub(crate) origin: Option<Origin>,
    pub(crate) places: Places,
    pub(crate) headers: Vec<HeaderName>,
    pub(crate) plain_http: bool,
    pub(crate) prefix: Option<String>,
    pub(crate) same_length: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Origin {
    File(PathBuf),
    Command { command: Command, ttl: Option<Duration> },
}

/// Where a value may go, besides headers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Places {
    pub query: bool,
    pub path: bool,
    pub body: bool,
    pub websocket: bool,
}

/// Why text is not a [`Spec`]. It quotes nothing, since the text may hold a value by mistake.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecError {
    #[error("write NAME@HOST[:PORT][,OPTION]..., as in GITHUB_TOKEN@api.github.com")]
    Form,
    #[error("NAME is the name of a variable, not its value: letters, digits and `_`, with no digit first")]
    Name,
    #[error("a secret is bound to exact hosts; repeat --secret for each")]
    Wildcard,
    #[error("the host is not valid: {0}")]
    Host(#[from] HostError),
    #[error(
        "option {0} is not one of file=PATH, command=COMMAND, ttl=SECONDS, in=PLACES, header=NAME, http, \
         prefix=TEXT and same-length"
    )]
    Unknown(usize),
    #[error("`{0}=` is given twice")]
    Repeated(&'static str),
    #[error("`file=` needs a path")]
    File,
    #[error("`command=` needs a shell command")]
    Command,
    #[error("`command=` takes the rest of the text, so other options go before it")]
    CommandNotLast,
    #[error("the value comes from `file=` or from `command=`, not both")]
    TwoOrigins,
    #[error("`ttl=` is a whole number of seconds, 1 or more")]
    Ttl,
    #[error("`ttl=` needs `command=`; a file is read again whenever it changes")]
    TtlAlone,
    #[error("`in=` takes query, path, body and websocket, joined with `+`")]
    Place,
    #[error("`header=` needs the name of a header that does not route or frame the request")]
    Header,
    #[error("`prefix=` takes letters, digits, `_`, `-` and `.`")]
    Prefix,
}

impl Spec {
    /// The variable that holds the placeholder inside.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The absolute path of the file that holds the value, if one does.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        iter::once(&self.origin).filter_map(|origin| match origin {
            Some(Origin::File(path)) => Some(path.as_path()),
            _ => None,
        })
    }

    /// The paths that the command spells out, if one prints the value. Not all need exist.
    pub fn command_paths(&self) -> Vec<PathBuf> {
        match &self.origin {
            Some(Origin::Command { command, .. }) => command.spelt_paths(),
            _ => Vec::new(),
        }
    }

    /// Takes the paths that the sandbox could write out of that command's environment. Fails with such a path if
    /// the command names one.
    pub fn keep_command_from(&mut self, is_exposed: &dyn Fn(&Path) -> bool) -> Result<(), PathBuf> {
        match &mut self.origin {
            Some(Origin::Command { command, .. }) => command.keep_from(is_exposed),
            _ => Ok(()),
        }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Without one, the secret is bound to every port.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub(crate) fn binds(&self, to: &Destination) -> bool {
        self.host == to.host && self.port.is_none_or(|port| port == to.port)
    }

    fn apply(&mut self, option: &str, number: usize, ttl: &mut Option<Duration>) -> Result<(), SpecError> {
        match option.split_once('=') {
            None if option == "http" => self.plain_http = true,
            None if option == "same-length" => self.same_length = true,
            Some(("file", path)) => set_once(&mut self.origin, "file", Origin::File(absolute(path)?))?,
            Some(("ttl", seconds)) => {
                let seconds = seconds.parse::<u32>().ok().filter(|&n| n > 0).ok_or(SpecError::Ttl)?;
                set_once(ttl, "ttl", Duration::from_secs(seconds.into()))?;
            }
            Some(("in", places)) => places.split('+').try_for_each(|place| self.places.add(place))?,
            Some(("header", name)) => {
                let name = name.parse::<HeaderName>().ok();
                let name = name.filter(|name| !STRUCTURAL_HEADERS.contains(&name.as_str()));
                self.headers.push(name.ok_or(SpecError::Header)?);
            }
            Some(("prefix", text)) => {
                if !text.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.".contains(&b)) {
                    return Err(SpecError::Prefix);
                }
                set_once(&mut self.prefix, "prefix", text.into())?;
            }
            _ => return Err(SpecError::Unknown(number)),
        }
        Ok(())
    }
}

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let (text, command) = text.split_once(",command=").map_or((text, None), |(a, b)| (a, Some(b)));
        let (name, rest) = text.split_once('@').ok_or(SpecError::Form)?;
        if !name.starts_with(|c: char| !c.is_ascii_digit())
            || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        {
            return Err(SpecError::Name);
        }
        let mut parts = rest.split(',');
        let (host, port) = host_and_port(parts.next().unwrap_or_default())?;
        let mut spec = Spec {
            name: name.into(),
            host,
            port,
            origin: None,
            places: Places::default(),
            headers: Vec::new(),
            plain_http: false,
            prefix: None,
            same_length: false,
        };
        let mut ttl = None;
        parts.zip(1..).try_for_each(|(option, number)| spec.apply(option, number, &mut ttl))?;
        match command {
            None if ttl.is_some() => return Err(SpecError::TtlAlone),
            None => {}
            Some(_) if spec.origin.is_some() => return Err(SpecError::TwoOrigins),
            Some(line) if line.trim().is_empty() => return Err(SpecError::Command),
            Some(line) if ends_with_ttl(line) => return Err(SpecError::CommandNotLast),
            Some(line) => spec.origin = Some(Origin::Command { command: Command::new(line), ttl }),
        }
        Ok(spec)
    }
}

/// Leaves out the options, since a command may hold a password.
impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Spec { name, host, port, .. } = self;
        f.debug_struct("Spec")
            .field("name", name)
            .field("host", host)
            .field("port", port)
            .finish_non_exhaustive()
    }
}

impl Places {
    fn add(&mut self, place: &str) -> Result<(), SpecError> {
        *match place {
            "query" => &mut self.query,
            "path" => &mut self.path,
            "body" => &mut self.body,
            "websocket" => &mut self.websocket,
            _ => return Err(SpecError::Place),
        } = true;
        Ok(())
    }
}

fn host_and_port(text: &str) -> Result<(Host, Option<u16>), SpecError> {
    if text.contains('*') {
        return Err(SpecError::Wildcard);
    }
    match Destination::parse(text, None) {
        Ok(to) => Ok((to.host, Some(to.port))),
        Err(HostError::MissingPort) => Ok((text.parse()?, None)),
        Err(error) => Err(error.into()),
    }
}

/// A shell leaves `~` alone in the middle of a word, so it is expanded here.
fn absolute(path: &str) -> Result<PathBuf, SpecError> {
    let path = match path.strip_prefix("~/") {
        Some(below) => env::home_dir().ok_or(SpecError::File)?.join(below),
        None => path.into(),
    };
    std::path::absolute(path).map_err(|_| SpecError::File)
}

fn ends_with_ttl(line: &str) -> bool {
    line.rsplit_once(",ttl=").is_some_and(|(_, seconds)| seconds.parse::<u32>().is_ok())
}

fn set_once<T>(slot: &mut Option<T>, option: &'static str, value: T) -> Result<(), SpecError> {
    slot.replace(value).map_or(Ok(()), |_| Err(SpecError::Repeated(option)))
}
