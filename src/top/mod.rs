//! `mcpool top`: the status, live.
//!
//! Whatever can block has a thread of its own, so keys are answered even when the daemon is not.

mod app;
mod log;
#[cfg(test)]
mod tests;
mod view;

use std::io::{self, IsTerminal};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use async_signal::Signal;
use ratatui::crossterm::{cursor, event, execute};
use smol::stream::StreamExt;

use crate::console::table::Target;
use crate::console::{self, Overview, text};
use crate::home::Home;
use crate::platform::process;
use app::{Action, App};

const REFRESH: Duration = Duration::from_secs(1);
/// The pause after a measurement is at least this many times what it took.
const THRIFT: u32 = 5;
const LOG_REFRESH: Duration = Duration::from_millis(250);

enum News {
    Input(io::Result<event::Event>),
    Overview(Result<Box<Overview>>),
    Restarted(Result<String, String>),
    Signal,
}

/// Runs until the user quits, or a signal says to.
pub fn run() -> Result<()> {
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal() && !text::is_dumb(),
        "`top` needs a terminal; use `mcpool status`, or `mcpool status --json` in a script"
    );
    let home = Home::locate()?;
    let mut signals = process::signals(&[Signal::Hup, Signal::Int, Signal::Quit, Signal::Term])?;
    let (sender, news) = mpsc::channel();
    let _restore = Restore::also_on_panic();
    // Its own drop would panic if the terminal has gone, and `Restore` does the same work.
    let mut terminal = ManuallyDrop::new(ratatui::try_init().context("cannot use the terminal")?);

    keep_sending(&sender, || News::Input(event::read()));
    keep_sending(&sender, move || {
        smol::block_on(signals.next());
        News::Signal
    });
    let (watched, mut pause) = (home.clone(), Duration::ZERO);
    keep_sending(&sender, move || {
        thread::sleep(pause);
        let began = Instant::now();
        let overview = console::overview(&watched);
        pause = REFRESH.max(began.elapsed() * THRIFT);
        News::Overview(overview.map(Box::new))
    });

    let mut app = App::new(home, text::colour_is_allowed());
    loop {
        terminal.draw(|frame| view::draw(&mut app, frame))?;
        let first = match &mut app.log {
            Some(_) => news.recv_timeout(LOG_REFRESH).ok(),
            None => news.recv().ok(),
        };
        match first {
            Some(News::Signal) => return Ok(()),
            Some(News::Overview(overview)) => app.update(overview),
            Some(News::Restarted(outcome)) => app.report(outcome),
            Some(News::Input(input)) => {
                let input = input.context("cannot read the terminal")?;
                match input.as_key_press_event().and_then(|key| app.press(key)) {
                    Some(Action::Quit) => return Ok(()),
                    Some(Action::Restart(target)) => {
                        let sender = sender.clone();
                        thread::spawn(move || drop(sender.send(News::Restarted(restart(&target)))));
                    }
                    None => {}
                }
            }
            None => {}
        }
        if let Some(log) = &mut app.log {
            log.refresh();
        }
    }
}

fn keep_sending(sender: &Sender<News>, mut next: impl FnMut() -> News + Send + 'static) {
    let sender = sender.clone();
    thread::spawn(move || while sender.send(next()).is_ok() {});
}

/// Restarts each entry, and gives the first failure or else the last success.
fn restart(target: &Target) -> Result<String, String> {
    let mut last = String::new();
    for entry in target.entries.iter().copied().map(Some) {
        let result = console::request_restart(&target.name, entry);
        let result = result.map_err(|error| format!("{error:#}"))?;
        for sentence in console::describe_restart(&target.name, entry, &result) {
            last = sentence?;
        }
    }
    Ok(last)
}

/// Gives the terminal back as it was.
struct Restore;

impl Restore {
    fn also_on_panic() -> Self {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            drop(Self);
            report(panic);
            // The other threads would go on drawing.
            std::process::abort();
        }));
        Self
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        // These fail only if the terminal has gone.
        let _ = ratatui::try_restore();
        let _ = execute!(io::stdout(), cursor::Show);
    }
}
