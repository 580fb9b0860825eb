//! Brings a session's leases in line with a config.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::mem::take;

use mcpool_core::Name;
use mcpool_core::hub::Event;

use super::session::Wanted;
use super::{AcquireError, Lease, ServerConfig, Session};
use crate::lock;

/// What [`Session::sync`] did about one server.
#[derive(Clone, Debug)]
pub enum Synced {
    /// It is new, its config changed, or its earlier lease had ended. This is its new lease.
    Acquired(Lease),
    /// It has the lease that it had, with the config's filter and metadata.
    Kept(Lease),
    /// It is no longer in the config.
    Released,
    /// It has no lease. The next sync tries again.
    Failed(AcquireError),
}

impl Session {
    /// Makes the session hold exactly these servers, for first discovery and refresh alike.
    ///
    /// It keeps unchanged leases, releases changed and removed ones, acquires the rest in
    /// parallel, and reports on each name. The session owns these leases, so they stay if the
    /// future or the report is dropped. Leases from [`acquire`](Self::acquire) are not touched.
    pub async fn sync(
        &self,
        servers: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<ServerConfig>)>,
    ) -> BTreeMap<String, Synced> {
        let wanted = servers
            .into_iter()
            .map(|(name, config)| (name.as_ref().into(), config.borrow().into()));
        let mut report = self.reconcile(wanted.collect());
        for synced in report.values_mut() {
            if let Synced::Acquired(lease) | Synced::Kept(lease) = synced {
                match lease.mailbox().granted().await {
                    Some(Ok(())) => {}
                    Some(Err(error)) => *synced = Synced::Failed(error),
                    // A later sync has overtaken this one.
                    None => *synced = Synced::Released,
                }
            }
        }
        report
    }

    /// The lease that [`sync`](Self::sync) holds for `name`, if it is active.
    pub fn lease(&self, name: &str) -> Option<Lease> {
        let synced = &lock(&self.0.held).synced;
        let at = synced.binary_search_by_key(&name, Lease::name).ok()?;
        Some(synced[at].clone()).filter(Lease::is_active)
    }

    /// The active leases that [`sync`](Self::sync) holds, in order of name.
    pub fn leases(&self) -> Vec<Lease> {
        let held = lock(&self.0.held);
        let active = held.synced.iter().filter(|lease| lease.is_active());
        active.cloned().collect()
    }

    /// All of it happens under one lock, so that concurrent syncs apply one after the other.
    fn reconcile(&self, mut wanted: BTreeMap<Name, Wanted>) -> BTreeMap<String, Synced> {
        let mut report = BTreeMap::new();
        let mut held = lock(&self.0.held);
        let before = take(&mut held.synced);
        self.0.context.engine.with(|state| {
            for lease in &before {
                let name = lease.name();
                let serves = |it: &Wanted| {
                    state
                        .hub()
                        .serves(lease.client(), &it.launch, it.is_private)
                };
                let synced = if wanted.get(name).is_some_and(serves)
                    && let Some(Wanted { view, .. }) = wanted.remove(name)
                {
                    lease.set_view_in(state, view);
                    Synced::Kept(lease.clone())
                } else {
                    lease.release_in(state);
                    Synced::Released
                };
                report.insert(name.to_owned(), synced);
            }
            let mut opens = Vec::new();
            for (name, config) in take(&mut wanted) {
                let (lease, open) = self.0.prepare(state, &held.profile, &name, config);
                report.insert(name.into(), Synced::Acquired(lease));
                opens.push(open);
            }
            state.step(Event::Open(opens));
        });
        // Any that are left found the pool gone.
        let refused = |name: Name| (name.into(), Synced::Failed(AcquireError::Draining));
        report.extend(wanted.into_keys().map(refused));
        let leases = report.values().filter_map(|synced| match synced {
            Synced::Acquired(lease) | Synced::Kept(lease) => Some(lease.clone()),
            _ => None,
        });
        held.synced = leases.collect();
        report
    }
}
