//! The one timer behind all of the hub's deadlines.

use async_channel::{Sender, bounded};
use futures_lite::FutureExt;
use mcpool_core::Time;
use mcpool_core::hub::Event;

use super::WeakEngine;
use crate::Task;

/// The sleep under way, if any: when it ends, and a sender whose drop cancels it.
#[derive(Default)]
pub(super) struct Timer(Option<(Time, Sender<()>)>);

impl Timer {
    /// Returns a task to spawn if the sleep under way would end after `deadline`.
    ///
    /// A deadline that moves later, or goes, costs one early wake-up and nothing now. So churn
    /// never touches the runtime's timers.
    pub(super) fn want(&mut self, deadline: Option<Time>, engine: &WeakEngine) -> Option<Task> {
        let deadline = deadline?;
        if self.0.as_ref().is_some_and(|(armed, _)| *armed <= deadline) {
            return None;
        }
        let (cancel, cancelled) = bounded(1);
        self.0 = Some((deadline, cancel));
        let engine = engine.clone();
        Some(Box::pin(async move {
            let sleep = engine.upgrade().and_then(|engine| {
                let instant = engine.0.origin.checked_add(deadline.since(Time::ZERO))?;
                Some(engine.runtime().sleep_until(instant))
            });
            let Some(sleep) = sleep else {
                return;
            };
            let fire = async {
                sleep.await;
                engine.with(|state| {
                    state.timer.0.take_if(|(armed, _)| *armed == deadline);
                    state.step(Event::Timer);
                });
            };
            fire.or(async { cancelled.recv().await.unwrap_or_default() })
                .await;
        }))
    }
}
