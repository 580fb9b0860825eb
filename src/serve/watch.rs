//! Says when the config file has changed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use smol::Timer;
use smol::channel::{Receiver, bounded};

use crate::platform::{FileFacts, files};
use crate::terminal::complain;

/// An editor saves in several steps, and the file is read when it has been still for this long.
const SETTLE: Duration = Duration::from_millis(50);

/// It watches folders, since editors and deployments replace the file or a link to it.
pub struct Watch {
    path: PathBuf,
    watcher: RecommendedWatcher,
    watched: BTreeSet<PathBuf>,
    stirred: Receiver<()>,
    seen: Option<FileFacts>,
}

impl Watch {
    /// `path` is absolute.
    pub fn new(path: &Path) -> Result<Self> {
        let (stir, stirred) = bounded(1);
        let hear = move |event: notify::Result<Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                // One that is waiting says enough.
                let _ = stir.try_send(());
            }
        };
        let failed = || format!("cannot watch {} for changes", path.display());
        let mut watch = Self {
            path: path.into(),
            watcher: notify::recommended_watcher(hear).with_context(failed)?,
            watched: BTreeSet::new(),
            stirred,
            seen: stamp(path),
        };
        watch.follow().with_context(failed)?;
        Ok(watch)
    }

    /// Ends when the file differs from the last time. Dropping the future loses nothing.
    pub async fn changed(&mut self) {
        loop {
            let now = stamp(&self.path);
            if now == self.seen {
                self.stirred.recv().await.unwrap_or_default();
                continue;
            }
            Timer::after(SETTLE).await;
            if now == stamp(&self.path) {
                self.seen = now;
                if let Err(error) = self.follow() {
                    complain(format_args!(
                        "cannot watch the config, so a change needs SIGHUP or a restart: {error}"
                    ));
                }
                return;
            }
        }
    }

    /// Watches where the file is named, where it now really is, and the file itself, which may be
    /// a mount of its own.
    fn follow(&mut self) -> notify::Result<()> {
        let real = self.path.canonicalize().ok();
        let named = self.path.parent().and_then(|it| it.canonicalize().ok());
        let wanted = [
            named.as_deref(),
            real.as_deref().and_then(Path::parent),
            real.as_deref(),
        ];
        let wanted: BTreeSet<_> = wanted.into_iter().flatten().map(Path::to_owned).collect();
        for stale in self.watched.difference(&wanted) {
            // A watch ends by itself when its path is deleted.
            let _ = self.watcher.unwatch(stale);
        }
        self.watched = wanted;
        (self.watched.iter()).try_for_each(|it| self.watcher.watch(it, RecursiveMode::NonRecursive))
    }
}

fn stamp(path: &Path) -> Option<FileFacts> {
    files::facts_at(path).ok()
}
