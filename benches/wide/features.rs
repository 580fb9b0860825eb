//! Each feature by itself, on a pool that has nothing else to do.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Value, json};

use crate::site::{Session, Side, Site, server};
use crate::support::Result;
use crate::support::echo::{self, MANY, Tool};
use crate::support::http::TOKEN;
use crate::support::load::{self, CROWD, Caller};
use crate::support::programs::{SERVERS, run_mcpool};
use crate::support::rounds::{median_seconds, timed};
use crate::support::script::Era;

pub fn era(side: Side, window: Duration, era: Era) -> Result<Vec<f64>> {
    let flavour = if era == Era::Stateless {
        echo::STATELESS
    } else {
        ""
    };
    let site = Site::start(side, &json!({"echo": server(flavour)?}))?;
    let mut sessions = site.open_many(CROWD, "echo", era)?;
    let values = alone_and_together(&mut sessions, window)?;
    site.router(1)?;
    Ok(values)
}

/// The remote server is another mcpool, on loopback. As by default, each session has its own connection.
pub fn remote(side: Side, window: Duration) -> Result<Vec<f64>> {
    let upstream = Site::start(Side::Http, &json!({"echo": server("")?}))?;
    let url = format!(
        "http://{}/mcp/echo",
        upstream.address().ok_or("no address")?
    );
    let headers = json!({"Authorization": format!("Bearer {TOKEN}")});
    let site = Site::start(
        side,
        &json!({"far": {"type": "http", "url": url, "headers": headers}}),
    )?;
    let mut sessions = site.open_many(CROWD, "far", Era::Handshake)?;
    let mut values = alone_and_together(&mut sessions, window)?;
    values.push(load::round_trip(&mut sessions[0], window, Tool::Large, "")?);
    site.router(CROWD)?;
    Ok(values)
}

fn alone_and_together(sessions: &mut [Session], window: Duration) -> Result<Vec<f64>> {
    let alone = load::round_trip(&mut sessions[0], window, Tool::Echo, "")?;
    Ok(vec![alone, load::crowd(sessions, &[], window)?[0]])
}

pub fn long_lists(side: Side, window: Duration) -> Result<Vec<f64>> {
    static LISTS: LazyLock<[String; 2]> =
        LazyLock::new(|| [1, 2].map(|step| echo::long_list((0..MANY).step_by(step))));
    let (all, mut half) = (server(echo::MANY_TOOLS)?, server(echo::MANY_TOOLS)?);
    half["excludeTools"] = (1..MANY)
        .step_by(2)
        .map(|number| format!("tool{number}"))
        .collect();
    let site = Site::start(side, &json!({"all": all, "half": half}))?;
    let time = |(name, list): (&str, &'static String)| {
        let mut session = site.open(name, Era::Handshake)?;
        median_seconds(window, || timed(|| session.ask("tools/list", "{}", list)))
    };
    ["all", "half"].into_iter().zip(&*LISTS).map(time).collect()
}

/// From the call that changes a resource until the last subscriber has heard.
pub fn fan_out(side: Side, window: Duration) -> Result<Vec<f64>> {
    let site = Site::start(side, &json!({"echo": server("")?}))?;
    let mut listeners = site.open_many(100, "echo", Era::Handshake)?;
    for session in &mut listeners {
        if let Session::Http(session) = session {
            session.listen()?;
        }
        session.ask("resources/subscribe", r#"{"uri":"echo:///watched"}"#, "{}")?;
    }
    let mut caller = site.open("echo", Era::Handshake)?;
    let mut once = || {
        caller.call(Tool::Touch, "")?;
        (listeners.iter_mut()).try_for_each(|session| session.hear(echo::UPDATED))
    };
    Ok(vec![median_seconds(window, || timed(&mut once))?])
}

/// Claude Code keeps each project's history in the file that holds its servers.
pub fn install(side: Side, _: Duration) -> Result<Vec<f64>> {
    if side == Side::Http {
        return Ok(vec![0.0; 2]);
    }
    let site = Site::start(side, &json!({}))?;
    let entry = |number| {
        (
            format!("server{number}"),
            json!({"command": "npx", "args": ["-y", format!("server{number}-mcp")]}),
        )
    };
    let history =
        vec![json!({"display": "lorem ipsum, ".repeat(12), "pastedContents": {}}); 44_000];
    let config = json!({"history": history, "mcpServers": Value::from_iter((0..500).map(entry))});
    let (file, original) = (
        site.home().join(SERVERS),
        serde_json::to_vec_pretty(&config)?,
    );
    fs::write(&file, &original)?;
    let time = |(command, is_original)| {
        let took = timed(|| run_mcpool(site.home(), &[command, "--yes", "--config", SERVERS]))?;
        if (fs::read(&file)? == original) != is_original {
            return Err(format!("{command} left the wrong bytes").into());
        }
        Ok(took.as_secs_f64())
    };
    [("install", false), ("uninstall", true)]
        .into_iter()
        .map(time)
        .collect()
}
