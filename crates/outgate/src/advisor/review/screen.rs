//! Draws the review screen.

use outgate_advisor::{Proposal, Status};
use outgate_audit::inert;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Paragraph, Row, Table, TableState};

use super::{Mode, Review, show};

const MAX_LIST_ROWS: usize = 6;

pub fn draw(review: &mut Review, frame: &mut Frame) {
    let area = frame.area();
    let most = if area.height < 30 { MAX_LIST_ROWS / 2 } else { MAX_LIST_ROWS };
    let rows = review.proposals.len().clamp(1, most) as u16;
    // What is being typed is shown whole, however long it is.
    let typed = match &review.mode {
        Mode::Rejecting(text) | Mode::Pinning(text) => Some(format!("> {text}_")),
        _ => None,
    };
    let notes = Some(&review.message).filter(|message| !message.is_empty()).into_iter().chain(&typed);
    let notes: Vec<_> = notes.flat_map(|note| fold(&inert(note), area.width.into())).collect();
    let heights = [
        Constraint::Length(rows + 3),
        Constraint::Fill(1),
        Constraint::Length(notes.len() as u16),
        Constraint::Length(1),
    ];
    let [list, details, message, keys] = Layout::vertical(heights).areas(area);
    draw_list(review, frame, list);
    draw_details(review, frame, details);
    frame.render_widget(Paragraph::new(notes), message);
    frame.render_widget(Line::from(prompt(review)).reversed(), keys);
}

fn draw_list(review: &Review, frame: &mut Frame, area: Rect) {
    let spare = area.width.saturating_sub(32);
    let sizes = [5, 14, spare * 3 / 5, spare * 2 / 5, 7];
    let row = |proposal: &Proposal| {
        let cells = [
            proposal.id.to_string(),
            proposal.status.as_str().into(),
            show::subject(proposal),
            proposal.wish.binary.clone(),
            proposal.count.to_string(),
        ];
        Row::new(cells.iter().zip(sizes).map(|(cell, size)| elide(&inert(cell), size.into())))
    };
    let widths = sizes.map(Constraint::Length);
    let table = Table::new(review.proposals.iter().map(row), widths)
        .header(Row::new(["ID", "STATUS", "DESTINATION", "PROGRAM", "COUNT"]).bold())
        .row_highlight_style(Style::new().reversed())
        .block(Block::bordered().title(format!(" outgate advisor: {} waiting ", review.proposals.len())));
    frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(review.position()));
}

fn draw_details(review: &mut Review, frame: &mut Frame, area: Rect) {
    let inner = Block::bordered().inner(area);
    let text = match &review.selected {
        Some(proposal) => show::details(proposal, ["[p]", "[d]"]),
        None => vec!["Nothing waits for a decision. New proposals appear here.".into()],
    };
    let lines: Vec<Line> = text.iter().flat_map(|line| fold(line, inner.width.into())).collect();
    let last = lines.len().saturating_sub(inner.height.into());
    review.scroll = review.scroll.min(last);
    review.is_read |= review.scroll == last && !inner.is_empty();
    let block = Block::bordered().title_bottom(if review.scroll < last { " more below: Space " } else { "" });
    frame.render_widget(Paragraph::new(lines).scroll((review.scroll as u16, 0)).block(block), area);
}

/// Cuts a line to the width, so that nothing of it is out of sight. The rest is indented, so that text
/// from the sandbox cannot pose as a line of outgate's.
fn fold(line: &str, width: usize) -> Vec<Line<'static>> {
    const INDENT: usize = 13;
    let style = match line {
        _ if line.starts_with("Risk") => Style::new().yellow(),
        _ if line.starts_with("  ") => Style::new().cyan(),
        _ if line.starts_with('[') => Style::new().bold(),
        _ => Style::new(),
    };
    let (mut parts, mut used) = (vec![String::new()], 0);
    for c in line.chars() {
        let size = Span::from(c.to_string()).width();
        if used + size > width.max(INDENT + 2) {
            parts.push(" ".repeat(INDENT));
            used = INDENT;
        }
        parts.last_mut().into_iter().for_each(|part| part.push(c));
        used += size;
    }
    parts.into_iter().map(|part| Line::styled(part, style)).collect()
}

/// Keeps the end, which says whose a name is and which program a path leads to.
fn elide(text: &str, width: usize) -> String {
    match text.chars().count().checked_sub(width) {
        Some(excess @ 1..) => ['…'].into_iter().chain(text.chars().skip(excess + 1)).collect(),
        _ => text.to_owned(),
    }
}

fn prompt(review: &Review) -> &'static str {
    let is_approved = review.selected.as_ref().is_some_and(|proposal| proposal.reach.is_some());
    match (&review.mode, review.selected.as_ref().map(|proposal| proposal.status)) {
        (Mode::Rejecting(_), _) if is_approved => {
            " Type a reason. Enter rejects and revokes the earlier approval, Esc cancels"
        }
        (Mode::Rejecting(_), _) => " Type a reason for the agent. Enter rejects, Esc cancels",
        (Mode::Pinning(_), _) => " Type the addresses or ranges to admit. Enter pins, Esc cancels",
        (Mode::Declaring, _) => " Trust this name at any private address? y declares, any other key cancels",
        (_, Some(Status::Pending)) => " a approve   r reject   ↑↓ select   q quit",
        (_, Some(_)) => " p pin the address   d declare   r reject   ↑↓ select   q quit",
        (_, None) => " q quit",
    }
}
