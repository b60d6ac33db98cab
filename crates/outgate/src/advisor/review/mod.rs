//! `outgate advisor review`: proposals as they come, and the keys that decide them.

mod screen;

use std::io::{IsTerminal, stdin, stdout};
use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use outgate_advisor::{Decision, Proposal, Status, Store};
use outgate_policy::parse_allowed_ip;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{
    self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers,
};
use ratatui::crossterm::execute;

use super::{caveats, decide, listed, outcome, show};

const REFRESH: Duration = Duration::from_millis(200);
/// A key that comes sooner than this after the selection changed by itself was meant for something else.
const READING_TIME: Duration = Duration::from_millis(400);

enum Mode {
    Browsing,
    /// Typing why it is rejected.
    Rejecting(String),
    /// Typing the ranges to admit.
    Pinning(String),
    /// Confirming.
    Declaring,
}

struct Review<'a> {
    state: &'a Path,
    /// The open proposals, oldest first, so that a flood cannot push any out of sight.
    proposals: Vec<Proposal>,
    /// The proposal on screen, exactly as it is shown.
    selected: Option<Proposal>,
    shown_since: Instant,
    scroll: usize,
    /// Whether the end of its details has been on screen.
    is_read: bool,
    mode: Mode,
    message: String,
}

pub fn review(state: &Path) -> Result<()> {
    ensure!(
        stdin().is_terminal() && stdout().is_terminal(),
        "review needs a terminal. Use `outgate advisor list` and `approve`"
    );
    let mut review = Review {
        state,
        proposals: Vec::new(),
        selected: None,
        shown_since: Instant::now(),
        scroll: 0,
        is_read: false,
        mode: Mode::Browsing,
        message: String::new(),
    };
    let mut terminal = ratatui::try_init()?;
    // Pasted text then comes as one event, instead of as keys that decide.
    let _ = execute!(stdout(), EnableBracketedPaste);
    let result = review.run(&mut terminal);
    let _ = execute!(stdout(), DisableBracketedPaste);
    ratatui::restore();
    result
}

impl Review<'_> {
    fn run(&mut self, terminal: &mut DefaultTerminal) -> Result<()> {
        let (mut store, mut version) = (None, None);
        loop {
            let now = store.as_ref().map(Store::version).transpose()?.flatten();
            // While the user answers a prompt, the proposal that it is about stays on screen.
            if matches!(self.mode, Mode::Browsing) && (now.is_none() || now != version) {
                store = if now.is_none() { Store::open(self.state)? } else { store };
                version = store.as_ref().map(Store::version).transpose()?.flatten();
                self.show(listed(store.as_ref())?);
            }
            terminal.draw(|frame| screen::draw(self, frame))?;
            if !event::poll(REFRESH)? {
                continue;
            }
            let key = match (event::read()?, &mut self.mode) {
                (Event::Key(key @ KeyEvent { kind: KeyEventKind::Press, .. }), _) => key,
                (Event::Paste(pasted), Mode::Rejecting(text) | Mode::Pinning(text)) => {
                    text.push_str(pasted.trim());
                    continue;
                }
                _ => continue,
            };
            let is_interrupt =
                key.modifiers.contains(KeyModifiers::CONTROL) && key.code == KeyCode::Char('c');
            if is_interrupt || matches!((&self.mode, key.code), (Mode::Browsing, KeyCode::Char('q'))) {
                return Ok(());
            }
            if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
                continue;
            }
            if let (Some(decision), Some(before), Some(store)) =
                (self.press(key.code), &self.selected, &mut store)
            {
                let is_unchanged = store.get(before.id).is_ok_and(|now| essence(&now) == essence(before));
                self.message = match is_unchanged.then(|| decide(store, self.state, &[before.id], &decision))
                {
                    Some(Ok(after)) => {
                        [vec![outcome(&after[0])], caveats(&after[0], &mut Default::default())]
                            .concat()
                            .join(" ")
                    }
                    Some(Err(error)) => error.to_string(),
                    None => format!("Proposal {} has changed, so nothing was decided.", before.id),
                };
                version = None;
            }
        }
    }

    fn show(&mut self, all: Vec<Proposal>) {
        self.proposals = all.into_iter().filter(|proposal| proposal.status.is_open()).collect();
        let id = self.selected.as_ref().map_or(0, |selected| selected.id);
        let next =
            self.proposals.iter().find(|proposal| proposal.id >= id).or(self.proposals.last()).cloned();
        if next.as_ref().map(essence) != self.selected.as_ref().map(essence) {
            (self.shown_since, self.scroll, self.is_read) = (Instant::now(), 0, false);
        }
        self.selected = next;
    }

    fn position(&self) -> Option<usize> {
        self.proposals
            .iter()
            .position(|proposal| self.selected.as_ref().is_some_and(|selected| selected.id == proposal.id))
    }

    fn press(&mut self, key: KeyCode) -> Option<Decision> {
        self.message.clear();
        match (std::mem::replace(&mut self.mode, Mode::Browsing), key) {
            (Mode::Browsing, key) => return self.browse(key),
            (Mode::Declaring, KeyCode::Char('y')) => return Some(Decision::Declare),
            (Mode::Declaring, _) | (_, KeyCode::Esc) => {}
            (Mode::Rejecting(reason), KeyCode::Enter) => return Some(Decision::Reject(reason)),
            (Mode::Pinning(text), KeyCode::Enter) => {
                match text.split([',', ' ']).filter(|range| !range.is_empty()).map(parse_allowed_ip).collect()
                {
                    Ok(ranges) => return Some(Decision::Pin(ranges)),
                    Err(fault) => (self.message, self.mode) = (fault, Mode::Pinning(text)),
                }
            }
            (mut mode, key) => {
                if let Mode::Rejecting(text) | Mode::Pinning(text) = &mut mode {
                    match key {
                        KeyCode::Char(c) => text.push(c),
                        KeyCode::Backspace => drop(text.pop()),
                        _ => {}
                    }
                }
                self.mode = mode;
            }
        }
        None
    }

    fn browse(&mut self, key: KeyCode) -> Option<Decision> {
        let (position, selected) = (self.position()?, self.selected.as_ref()?);
        let is_first_step = selected.status == Status::Pending;
        match key {
            KeyCode::Up | KeyCode::Char('k') => self.select(position.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.select(position + 1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll += 5,
            KeyCode::PageUp | KeyCode::Char('b') => self.scroll = self.scroll.saturating_sub(5),
            KeyCode::Char('r') => self.mode = Mode::Rejecting(String::new()),
            KeyCode::Char('a' | 'p' | 'd') if self.shown_since.elapsed() < READING_TIME => {
                self.message =
                    "This proposal has only just appeared. Read it, then press the key again.".into();
            }
            KeyCode::Char('a' | 'p' | 'd') if !self.is_read => {
                self.message = "Read to the end first: Space scrolls.".into()
            }
            KeyCode::Char('a') if is_first_step => return Some(Decision::Approve),
            KeyCode::Char('p') if !is_first_step => {
                self.mode = Mode::Pinning(show::joined(&show::to_pin(selected)))
            }
            KeyCode::Char('d') if !is_first_step => self.mode = Mode::Declaring,
            _ => {}
        }
        None
    }

    fn select(&mut self, position: usize) {
        if let Some(proposal) = self.proposals.get(position) {
            (self.selected, self.scroll, self.is_read) = (Some(proposal.clone()), 0, false);
        }
    }
}

/// What a decision rests on.
fn essence(proposal: &Proposal) -> (i64, Status, &[IpAddr]) {
    (proposal.id, proposal.status, &proposal.addresses)
}
