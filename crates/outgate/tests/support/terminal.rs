//! An interactive shell on a real terminal.

use std::fs::File;
use std::io::{Read, Write};

use outgate_lab::{Lab, Run, Running, eventually};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

const PROMPT: &str = "host> ";

pub struct Terminal {
    master: File,
    unread: String,
    _shell: Running,
}

impl Terminal {
    pub fn open(lab: &Lab) -> Terminal {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let side = File::from(ioctl_tiocgptpeer(&master, flags).unwrap());
        std::os::unix::fs::fchown(&side, Some(lab.uid()), None).unwrap();
        fcntl_setfl(&master, OFlags::NONBLOCK).unwrap();
        let mut shell = lab.command("setsid");
        shell.args(["--ctty", "--wait", "bash", "--norc", "--noediting", "-i"]).env("PS1", PROMPT);
        shell.env("NO_COLOR", "1");
        shell.stdin(side.try_clone().unwrap()).stdout(side.try_clone().unwrap()).stderr(side);
        let mut terminal =
            Terminal { master: master.into(), unread: String::new(), _shell: shell.start_as_is() };
        terminal.prompt();
        terminal
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `text` to appear, and returns what came before it.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        let end = eventually(text, || {
            let mut bytes = [0; 65_536];
            let length = self.master.read(&mut bytes).unwrap_or(0);
            print!("{}", String::from_utf8_lossy(&bytes[..length]));
            self.unread.push_str(&String::from_utf8_lossy(&bytes[..length]));
            self.unread.find(text)
        });
        self.unread.drain(..end + text.len()).collect::<String>()[..end].to_owned()
    }

    #[track_caller]
    pub fn prompt(&mut self) -> String {
        self.until(PROMPT)
    }

    /// Types a command, and returns what it printed.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        self.press(command).press("\n").until("\n");
        self.prompt().replace('\r', "")
    }
}
