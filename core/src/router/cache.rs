//! Results of the stateless era, kept as their `ttlMs` and `cacheScope` allow.
//!
//! Each request carries its own version and capabilities, and a list may depend on them. So a
//! list is asked for in the session's own words, and kept under them.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use core::time::Duration;

use super::{ListKind, Router, Stage};
use crate::message::{Answer, Message, Text, json, meta};
use crate::{ClientId, Filter, Time};

/// The method that describes a server.
pub(crate) const DISCOVER: &str = "server/discover";
const MAX_RESULTS: usize = 256;
const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Cache {
    results: BTreeMap<String, Kept>,
    bytes: usize,
    /// Counts invalidations, so that a reply which one has overtaken is not kept.
    epoch: u64,
}

#[derive(Clone, Debug, Hash)]
struct Kept {
    result: Text,
    fresh_until: Time,
    /// The one client that may be given it, if it is private.
    owner: Option<ClientId>,
}

/// A request whose result may be kept, or must be filtered.
#[derive(Clone, Debug, Hash)]
pub(super) struct Question {
    /// All that its result depends on. `None` for a retry, which depends on answers too.
    key: Option<String>,
    list: Option<ListKind>,
    /// It describes the server, so a parked one is answered from it.
    describes_server: bool,
    epoch: u64,
}

impl Cache {
    pub(super) fn invalidate(&mut self) {
        *self = Self {
            epoch: self.epoch + 1,
            ..Self::default()
        };
    }

    pub(super) fn question(&self, request: &Message) -> Option<Question> {
        let method = request.method();
        let list = ListKind::listed_by(&method);
        let describes_server = list.is_some() || method == DISCOVER;
        if !describes_server && method != "resources/read" {
            return None;
        }
        let is_retry = request
            .get(&["inputResponses"])
            .or(request.get(&["requestState"]))
            .is_some();
        let key = (!is_retry).then(|| {
            let params = json::rewrite(request.body(), |key, value| {
                Some(value).filter(|_| key != "_meta")
            });
            let field = |name| request.get(&["_meta", name]).unwrap_or("null");
            json::canonical(&format!(
                r#"["{method}",{params},{},{}]"#,
                field(meta::VERSION),
                field(meta::CAPABILITIES)
            ))
        });
        Some(Question {
            key,
            list,
            describes_server,
            epoch: self.epoch,
        })
    }

    fn keep(&mut self, key: String, kept: Kept) {
        let size = key.len() + kept.result.len();
        if size > MAX_BYTES {
            return;
        }
        if self.results.len() >= MAX_RESULTS || self.bytes + size > MAX_BYTES {
            (self.results, self.bytes) = Default::default();
        }
        self.bytes += size;
        let key_size = key.len();
        self.bytes -= self
            .results
            .insert(key, kept)
            .map_or(0, |old| key_size + old.result.len());
    }
}

impl Router {
    /// The answer to `request`, if memory may give it.
    pub(super) fn recall(&self, client: ClientId, request: &Message) -> Option<Answer> {
        if self.is_parked()
            && let Some(kind) = ListKind::listed_by(&request.method())
            && let Some(refusal) = self.lists[kind as usize].lasting_refusal()
        {
            return Some(refusal);
        }
        if self.cache.results.is_empty() {
            return None;
        }
        let question = self.cache.question(request)?;
        let kept = self.cache.results.get(question.key.as_ref()?)?;
        let left = kept.fresh_until.since(self.now).as_millis();
        let is_fresh = left > 0 && kept.owner.is_none_or(|owner| owner == client);
        if !(is_fresh || self.stage == Stage::Parked && question.describes_server) {
            return None;
        }
        let left = left.to_string();
        let result = json::rewrite(&kept.result, |key, value| {
            Some(if key == "ttlMs" { &left } else { value })
        });
        Some(Answer::Result(
            filtered(&question, &self.seats[&client].filter, &result)
                .unwrap_or(result)
                .into(),
        ))
    }

    pub(super) fn learn_refusal(&mut self, question: &Question, error: &Message) {
        if let Some(kind) = question.list {
            self.lists[kind as usize].refusal = Some(Answer::Forwarded(error.clone()));
        }
    }

    /// Keeps a result if that is allowed, and gives it as the client may see it.
    pub(super) fn learn(
        &mut self,
        client: ClientId,
        question: &Question,
        reply: Message,
    ) -> Answer {
        if let Some(kind) = question.list {
            self.lists[kind as usize].refusal = None;
        }
        let [kind, ttl, scope] = json::pick(
            reply.body(),
            ["resultType", "ttlMs", "cacheScope"],
            json::OtherCase::Counts,
        )
        .unwrap_or_default();
        let ttl = Duration::from_millis(ttl.and_then(|ttl| ttl.parse().ok()).unwrap_or(0));
        let is_wanted =
            !ttl.is_zero() || question.describes_server && self.options.park_after.is_some();
        let is_final =
            kind.is_none_or(|kind| kind == r#""complete""#) && question.epoch == self.cache.epoch;
        if let Some(key) = question.key.clone().filter(|_| is_wanted && is_final) {
            let owner = (scope != Some(r#""public""#)).then_some(client);
            self.cache.keep(
                key,
                Kept {
                    result: reply.text().slice_ref(reply.body()),
                    fresh_until: self.now + ttl,
                    owner,
                },
            );
        }
        match filtered(question, &self.seats[&client].filter, reply.body()) {
            Some(result) => Answer::Result(result.into()),
            None => Answer::Forwarded(reply),
        }
    }
}

/// One page of a list through `filter`, or `None` if the filter does not apply.
fn filtered(question: &Question, filter: &Filter, result: &str) -> Option<String> {
    let kind = question.list.filter(|kind| kind.is_filtered_by(filter))?;
    let mut items = json::get(result, &[kind.array()])
        .and_then(|array| json::elements(array).ok())
        .unwrap_or_default();
    items
        .retain(|item| json::get_string(item, &["name"]).is_some_and(|name| filter.accepts(&name)));
    let items = format!("[{}]", items.join(","));
    Some(json::rewrite(result, |key, value| {
        Some(match key {
            "cacheScope" => r#""private""#,
            _ if key == kind.array() => &items,
            _ => value,
        })
    }))
}
