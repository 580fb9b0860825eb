//! What `top` draws, and what its keys do.

use insta::assert_snapshot;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode::{self, Char};
use ratatui::style::Color;

use super::app::{Action, App};
use super::view;
use crate::console::Overview;
use crate::console::table::Target;
use crate::console::tests::{crowded, varied};
use crate::home::Home;

fn app(overview: Overview) -> App {
    let mut app = App::new(Home::at("/nonexistent"), true);
    app.update(Ok(overview.into()));
    screen(&mut app, 80, 24);
    app
}

fn screen(app: &mut App, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| view::draw(app, frame)).unwrap();
    terminal.backend().clone()
}

fn press(app: &mut App, keys: &[KeyCode]) -> Option<Action> {
    keys.iter().fold(None, |_, key| app.press((*key).into()))
}

#[test]
fn top_at_80_and_200_columns() {
    let mut app = app(varied());
    assert_snapshot!("top_80", screen(&mut app, 80, 20));
    press(&mut app, &[KeyCode::Down, Char('r')]);
    assert_snapshot!("top_200", screen(&mut app, 200, 20));
}

#[test]
fn with_no_daemon() {
    let mut app = app(Overview::default());
    assert_eq!(press(&mut app, &[Char('j'), Char('r'), Char('y')]), None);
    assert_snapshot!("top_empty", screen(&mut app, 80, 4));
}

#[test]
fn the_selection_stays_on_screen_and_with_its_server() {
    let mut app = app(crowded(100));
    press(&mut app, &[KeyCode::End, KeyCode::Up]);
    assert_snapshot!("top_scrolled", screen(&mut app, 80, 12));
    let mut fewer = crowded(100);
    fewer.status.pool.by_name.remove("server-000");
    app.update(Ok(fewer.into()));
    let shown = screen(&mut app, 80, 12).to_string();
    assert!(shown.contains("> server-098"), "{shown}");
}

#[test]
fn a_restart_needs_a_yes_and_takes_the_row_that_was_asked_about() {
    let mut app = app(varied());
    assert_eq!(press(&mut app, &[Char('r'), Char('n'), Char('y')]), None);
    press(&mut app, &[KeyCode::Down, Char('r')]);
    app.update(Ok(crowded(3).into()));
    screen(&mut app, 80, 24);
    let (name, entries) = ("aws".into(), vec![1]);
    let expected = Action::Restart(Target { name, entries });
    assert_eq!(press(&mut app, &[Char('y')]), Some(expected));
}

#[test]
fn a_log_is_followed_until_it_is_scrolled() {
    let mut app = app(varied());
    let log = |app: &mut App, lines: std::ops::Range<u32>| {
        let line = |n| format!("2030-01-02T03:04:05.000000Z [aws] line {n}.\n");
        (app.log.as_mut().unwrap()).extend(&lines.map(line).collect::<String>());
        screen(app, 40, 4).to_string()
    };
    press(&mut app, &[Char('l')]);
    assert!(log(&mut app, 0..10).contains("03:04:05 line 9."));
    press(&mut app, &[KeyCode::Up]);
    assert!(log(&mut app, 10..20).contains("line 8."));
    press(&mut app, &[KeyCode::Home]);
    assert!(log(&mut app, 20..21).contains("line 0."));
    press(&mut app, &[KeyCode::End]);
    assert!(log(&mut app, 21..22).contains("line 21."));
    assert_eq!(press(&mut app, &[Char('q')]), None);
    assert_eq!(press(&mut app, &[Char('q')]), Some(Action::Quit));
}

#[test]
fn any_size_can_be_drawn() {
    let mut app = app(varied());
    for key in [KeyCode::End, Char('r'), Char('n'), Char('l')] {
        press(&mut app, &[key]);
        for (width, height) in (0..12).flat_map(|w| (0..8).map(move |h| (w * w, h))) {
            screen(&mut app, width, height);
        }
    }
}

#[test]
fn colour_can_be_turned_off() {
    let mut app = app(varied());
    for in_colour in [true, false] {
        app.in_colour = in_colour;
        let screen = screen(&mut app, 80, 24);
        let mut cells = screen.buffer().content.iter();
        assert_eq!(cells.any(|cell| cell.fg != Color::Reset), in_colour);
    }
}
