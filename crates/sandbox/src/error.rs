//! Why a sandbox could not be planned or started.

use std::io;
use std::path::PathBuf;

/// A failure before the command ran.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The kernel refused a step.
    #[error("could not {}{}", step.describe(), subject.as_ref().map(|s| format!(" ({s})")).unwrap_or_default())]
    Step { step: Step, subject: Option<String>, source: io::Error },
    #[error(
        "{path} is reached through the symbolic link {link}, which the sandbox can rewrite. \
         If you trust where it leads, name {real} instead"
    )]
    WritableLink { path: PathBuf, link: PathBuf, real: PathBuf },
    #[error("{0} has a second hard link, through which the sandbox might rewrite it. Use a copy of the file")]
    HardLink(PathBuf),
    #[error("{0} is inside outgate's state directory, which no sandbox may see. Grant another path")]
    InsideState(PathBuf),
    #[error("/ cannot be writable. Grant the directories that the command needs")]
    WritableRoot,
    #[error("{0} is not a Unix socket. Use --read or --write for files and directories")]
    NotASocket(PathBuf),
    #[error(
        "{0} is a directory or a network socket, which would lead out of the sandbox. \
         Pass it through a pipe, for example with `cat`"
    )]
    Stdio(&'static str),
    #[error("port {0} is reserved inside the sandbox. Use another port")]
    ReservedPort(u16),
}

macro_rules! steps {
    ($($name:ident $text:literal,)*) => {
        /// One step of setting up, named so that the command line can suggest a fix.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Step { $($name,)* }

        impl Step {
            pub(crate) const ALL: &[Step] = &[$(Step::$name,)*];

            fn describe(self) -> &'static str {
                match self { $(Step::$name => $text,)* }
            }
        }
    };
}

steps! {
    Resolve "look at a granted path",
    Home "prepare the sandbox's home directory",
    Account "find an unprivileged user to run the command as",
    Namespaces "create a user namespace",
    IdMap "map ids in the user namespace",
    IdmappedMount "make an idmapped mount",
    Privileges "use privileges inside the user namespace",
    Mount "build the sandbox's file system",
    Proc "mount a private /proc",
    Network "set up the sandbox's network",
    Landlock "confine files with Landlock",
    Seccomp "install the seccomp filter",
    Inspect "inspect the sandbox's processes",
    Supervise "supervise the sandbox",
}

pub(crate) trait During<T>: Sized {
    fn during(self, step: Step) -> Result<T, Error>;
    fn during_for(self, step: Step, path: &std::path::Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: Step) -> Result<T, Error> {
        self.map_err(|source| Error::Step { step, subject: None, source: source.into() })
    }

    fn during_for(self, step: Step, path: &std::path::Path) -> Result<T, Error> {
        self.map_err(|source| Error::Step {
            step,
            subject: Some(path.display().to_string()),
            source: source.into(),
        })
    }
}
