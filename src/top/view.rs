//! Draws `top`.

use ratatui::Frame;
use ratatui::style::{Color, Style};
use ratatui::text::{self, Span, Text};

use super::app::App;
use crate::console::table::{Table, summary};
use crate::console::text::{Line, Tone, safe, shorten, wrap};

const TABLE_KEYS: &str = "↑↓ select   r restart   l logs   q quit";
const LOG_KEYS: &str = "↑↓ scroll   End follow   q back";
/// The most lines that a message or a question takes.
const MESSAGE_LINES: usize = 3;

/// A line, and whether it is the selected one.
type Shown = (Line, bool);

pub(super) fn draw(app: &mut App, frame: &mut Frame<'_>) {
    let area = frame.area();
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let mut footer = footer(app, width);
    footer.truncate(MESSAGE_LINES);
    let room = height.saturating_sub(footer.len());
    let mut lines = match &mut app.log {
        Some(log) => {
            let name = log.name.as_deref().unwrap_or("the pool and all servers");
            let title = Line::new(Tone::Strong, &format!("Log of {name} (UTC)"), width);
            app.page = room.saturating_sub(1).max(1);
            let lines = [title].into_iter().chain(log.screen(width, app.page));
            lines.map(|line| (line, false)).collect()
        }
        None => servers(app, width, room),
    };
    lines.resize(room, Shown::default());
    lines.extend(footer.into_iter().map(|line| (line, false)));
    let text: Text<'_> = lines.into_iter().map(|line| styled(app, line)).collect();
    frame.render_widget(text, area);
}

fn footer(app: &App, width: usize) -> Vec<Line> {
    if let Some(target) = &app.question {
        let which = match target.entries[..] {
            [index] => format!("entry {index}"),
            ref several => format!("{} entries", several.len()),
        };
        let name = shorten(&safe(&target.name), width / 3, width / 9);
        let question = format!("Restart {name} ({which})? Its open calls will fail. y/n");
        return wrap(Tone::Warning, "", &question, width);
    }
    match (&app.message, &app.log) {
        (Some((tone, message)), _) => wrap(*tone, "", message, width),
        (None, Some(_)) => vec![Line::new(Tone::Faint, LOG_KEYS, width)],
        (None, None) => vec![Line::new(Tone::Faint, TABLE_KEYS, width)],
    }
}

fn servers(app: &mut App, width: usize, height: usize) -> Vec<Shown> {
    let (top, table) = match &app.overview {
        // A column is kept for the mark of the selection.
        Ok(overview) => (
            summary(overview, width),
            Some(Table::new(overview, width.saturating_sub(2))),
        ),
        Err(problem) => (wrap(Tone::Warning, "", problem, width), None),
    };
    let mut lines: Vec<Shown> = top.into_iter().map(|line| (line, false)).collect();
    let Some(table) = table.filter(|table| !table.lines.is_empty()) else {
        app.set_targets(Vec::new());
        return lines;
    };
    let targets = table.lines.iter().filter_map(|(target, _)| target.clone());
    app.set_targets(targets.collect());
    lines.extend([Shown::default(), marked(table.heading, false)]);

    let total = table.lines.len();
    let room = height.saturating_sub(lines.len());
    let overflows = total > room;
    app.page = room.saturating_sub(overflows.into()).max(1);
    let is_selected = |(target, _): &(Option<_>, Line)| target.as_ref() == app.selected();
    let at = table.lines.iter().position(is_selected).unwrap_or(0);
    // The remarks below a row come into view with it.
    let remarks = table.lines[at + 1..]
        .iter()
        .take_while(|(t, _)| t.is_none());
    let end = at + 1 + remarks.count();
    app.scroll = (app.scroll.min(total.saturating_sub(app.page)))
        .max(end.saturating_sub(app.page))
        .min(at);
    let visible = table.lines.into_iter().enumerate();
    let visible = visible.skip(app.scroll).take(app.page);
    lines.extend(visible.map(|(index, (_, line))| marked(line, index == at)));
    if overflows {
        let last = total.min(app.scroll + app.page);
        let position = format!("  lines {} to {last} of {total}", app.scroll + 1);
        lines.push((Line::new(Tone::Faint, &position, width), false));
    }
    lines
}

fn marked(mut line: Line, is_selected: bool) -> Shown {
    let mark = if is_selected { "> " } else { "  " };
    line.0.insert(0, (Tone::Plain, mark.into()));
    (line, is_selected)
}

fn styled(app: &App, (line, is_selected): Shown) -> text::Line<'static> {
    let plain = Style::new();
    let colour = |colour: Color| {
        if app.in_colour {
            plain.fg(colour)
        } else {
            plain
        }
    };
    let style = |tone| match tone {
        _ if is_selected => plain.reversed(),
        Tone::Plain => plain,
        Tone::Strong => plain.bold(),
        Tone::Faint => plain.dim(),
        Tone::Good => colour(Color::Green),
        Tone::Resting => colour(Color::Cyan),
        Tone::Warning => colour(Color::Yellow),
        Tone::Bad => colour(Color::Red),
    };
    let span = |(tone, text)| Span::styled(text, style(tone));
    line.0.into_iter().map(span).collect()
}
