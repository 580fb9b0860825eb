//! `/metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hyper::StatusCode;
use mcpool_core::Name;
use mcpool_core::pool::{ConnectionStatus, ServerSummary};

use super::body::{self, Reply};
use super::{Site, workspace};

/// How many responses there have been in each class of status, from 2xx to 5xx.
#[derive(Default)]
pub struct Responses([AtomicU64; 4]);

impl Responses {
    pub fn count(&self, status: StatusCode) {
        self.0[usize::from(status.as_u16() / 100).clamp(2, 5) - 2].fetch_add(1, Relaxed);
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Each sample has its labels, in braces.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        self.0 += &format!("# HELP mcpool_{name} {help}\n# TYPE mcpool_{name} {kind}\n");
        for (labels, value) in samples {
            self.0 += &format!("mcpool_{name}{labels} {value}\n");
        }
    }

    fn gauge(&mut self, name: &str, help: &str, value: Option<usize>) {
        self.family(name, help, value.map(|value| (String::new(), value as u64)));
    }
}

pub fn report(site: &Site) -> Reply {
    let (pool, budget) = workspace::snapshot(site);
    let mut sessions = BTreeMap::new();
    for (_, server) in site.board.guests() {
        *sessions.entry(server).or_insert(0) += 1;
    }
    let by_server = |value: &dyn Fn(&Name, &ServerSummary) -> u64| -> Vec<_> {
        let sample = |(name, server)| (format!("{{{}}}", label(name)), value(name, server));
        pool.by_name.iter().map(sample).collect()
    };
    let calls = pool.by_name.iter().flat_map(|(name, server)| {
        let labels = move |index| format!(r#"{{{},entry="{index}"}}"#, label(name));
        (server.entry_summary.iter()).map(move |entry| (labels(entry.entry_index), entry.calls))
    });
    let responses = (2..).zip(&site.responses.0);
    let responses =
        responses.map(|(class, n)| (format!(r#"{{code="{class}xx"}}"#), n.load(Relaxed)));

    let mut page = Page::default();
    page.family(
        "server_up",
        "Whether the server can take a call.",
        by_server(&|_, server| (server.status == ConnectionStatus::Connected).into()),
    );
    page.family(
        "entries",
        "Processes or connections of the server.",
        by_server(&|_, server| server.entry_count as u64),
    );
    page.family(
        "sessions",
        "Sessions and stateless holders of the server.",
        by_server(&|name, _| sessions.get(name).copied().unwrap_or(0)),
    );
    page.family("calls_total", "Calls given to the entry.", calls);
    page.gauge(
        "subprocesses",
        "Running stdio servers.",
        Some(pool.subprocess_count),
    );
    page.gauge(
        "budget_reserved",
        "Budget slots in use.",
        Some(budget.reserved.len()),
    );
    page.gauge(
        "budget_limit",
        "Budget slots.",
        budget.limit.map(|it| it as usize),
    );
    page.gauge(
        "http_connections",
        "Open connections.",
        Some(site.connections.load(Relaxed)),
    );
    page.family("http_responses_total", "HTTP responses.", responses);
    body::whole(200, "text/plain; version=0.0.4; charset=utf-8", page.0)
}

fn label(server: &Name) -> String {
    let escaped = server
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    format!(r#"server="{escaped}""#)
}
