//! A sign of life on stderr, when that is a terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::terminal::printable;

const TICK: Duration = Duration::from_millis(120);

/// A line that says what is under way and for how long. It is wiped on drop.
pub struct Progress(ProgressBar);

impl Progress {
    /// Shows `what`.
    pub fn begin(what: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
        let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
        if !bar.is_hidden() {
            bar.enable_steady_tick(TICK);
        }
        let progress = Self(bar);
        progress.say(what);
        progress
    }

    /// Changes what is shown.
    pub fn say(&self, what: &str) {
        self.0.set_message(format!("{}…", printable(what)));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
