//! What `top` remembers, and what each key does.

use anyhow::Result;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::log::Log;
use crate::console::Overview;
use crate::console::table::Target;
use crate::console::text::Tone;
use crate::home::Home;

/// What a key asks of the world outside.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    Quit,
    Restart(Target),
}

pub(super) struct App {
    home: Home,
    pub in_colour: bool,
    /// The latest status, or why there is none.
    pub overview: Result<Box<Overview>, String>,
    /// The rows as they were last drawn.
    targets: Vec<Target>,
    selected: usize,
    /// The first line of the table that is on screen.
    pub scroll: usize,
    /// How many lines a page has.
    pub page: usize,
    pub log: Option<Log>,
    /// A restart that waits for a yes.
    pub question: Option<Target>,
    pub message: Option<(Tone, String)>,
}

impl App {
    pub fn new(home: Home, in_colour: bool) -> Self {
        Self {
            home,
            in_colour,
            overview: Err("Asking the daemon…".into()),
            targets: Vec::new(),
            selected: 0,
            scroll: 0,
            page: 1,
            log: None,
            question: None,
            message: None,
        }
    }

    pub fn update(&mut self, overview: Result<Box<Overview>>) {
        self.overview = overview.map_err(|error| format!("{error:#}"));
    }

    pub fn report(&mut self, outcome: Result<String, String>) {
        self.message = Some(outcome.map_or_else(|no| (Tone::Bad, no), |yes| (Tone::Good, yes)));
    }

    pub fn selected(&self) -> Option<&Target> {
        self.targets.get(self.selected)
    }

    /// Takes the new rows. The selection stays with its entry, or else with its server.
    pub fn set_targets(&mut self, targets: Vec<Target>) {
        let moved = self.selected().and_then(|old| {
            let is_kin = |new: &Target| new.name == old.name;
            let has_entry = |new: &Target| old.entries.iter().any(|e| new.entries.contains(e));
            (targets.iter().position(|new| new == old))
                .or_else(|| targets.iter().position(|n| is_kin(n) && has_entry(n)))
                .or_else(|| targets.iter().position(is_kin))
        });
        self.selected = moved.unwrap_or(self.selected.min(targets.len().saturating_sub(1)));
        self.targets = targets;
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return (key.code == KeyCode::Char('c')).then_some(Action::Quit);
        }
        self.message = None;
        if let Some(target) = self.question.take() {
            let agreed = matches!(key.code, KeyCode::Char('y' | 'Y'));
            self.message = agreed.then(|| (Tone::Warning, format!("Restarting {}…", target.name)));
            return agreed.then_some(Action::Restart(target));
        }
        let page = self.page as isize;
        match key.code {
            KeyCode::Char('q' | 'l') | KeyCode::Esc | KeyCode::Enter if self.log.is_some() => {
                self.log = None;
            }
            KeyCode::Char('q') | KeyCode::Esc => return Some(Action::Quit),
            KeyCode::Char('l') | KeyCode::Enter => {
                let name = self.selected().map(|target| target.name.clone());
                self.log = Some(Log::new(self.home.clone(), name));
            }
            KeyCode::Char('r') if self.log.is_none() => {
                self.question = self.selected().filter(|t| !t.entries.is_empty()).cloned();
            }
            KeyCode::Up | KeyCode::Char('k') => self.go(-1),
            KeyCode::Down | KeyCode::Char('j') => self.go(1),
            KeyCode::PageUp => self.go(-page),
            KeyCode::PageDown => self.go(page),
            KeyCode::Home | KeyCode::Char('g') => self.go(-isize::MAX),
            KeyCode::End | KeyCode::Char('G') => self.go(isize::MAX),
            _ => {}
        }
        None
    }

    fn go(&mut self, down: isize) {
        match &mut self.log {
            Some(log) => log.scroll(down),
            None => {
                let last = self.targets.len().saturating_sub(1);
                self.selected = self.selected.saturating_add_signed(down).min(last);
            }
        }
    }
}
