//! `mcpool login`, and what becomes of its tokens.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use serde_json::json;

use crate::issuer::{Issuer, fields, is_refresh, log_in};
use crate::world::{Process, World, expect_error, expect_result};

const ASKS: &str = "Run `mcpool login web`";

fn signed_in() -> (Issuer, World) {
    let (issuer, world) = (Issuer::start(), World::new());
    log_in(&world, &["--url", &issuer.mock.url()]);
    (issuer, world)
}

fn token_files(world: &World) -> Vec<PathBuf> {
    let list = |path: &PathBuf| {
        fs::read_dir(path)
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    let folders = list(&world.home().join(".mcpool/tokens"));
    folders
        .flat_map(|folder| list(&folder).chain([folder]))
        .collect()
}

#[test]
fn a_server_names_the_command_that_signs_in_and_then_works_at_once() {
    let (issuer, world) = (Issuer::start(), World::new());
    let session = world.run(&issuer.mock.url(), &[], &[]);
    expect_error(&session.initialize(), ASKS);
    log_in(&world, &[]);
    session.working();
    #[cfg(unix)]
    for path in token_files(&world) {
        use std::os::unix::fs::PermissionsExt;
        let mode = fs::metadata(&path).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path:?}");
    }
    for args in [&["logs"][..], &["status", "--json"], &["trace"]] {
        let shown = String::from_utf8(world.command(args).output().unwrap().stdout).unwrap();
        assert!(
            !shown.contains("access-") && !shown.contains("refresh-"),
            "{shown}"
        );
    }
}

fn five_sessions_cause_one_refresh(env: &[(&str, &str)]) {
    let (issuer, world) = signed_in();
    let sessions = [(); 5].map(|()| world.run(&issuer.mock.url(), &[], env).working());
    issuer.tokens.lock().unwrap().is_expired = true;
    sessions.iter().for_each(|it| it.begin_call("together"));
    sessions.iter().for_each(|it| expect_result(&it.receive()));
    assert_eq!(issuer.mock.count(is_refresh), 1);
}

#[test]
fn five_sessions_of_one_daemon_cause_one_refresh() {
    five_sessions_cause_one_refresh(&[]);
}

#[test]
fn five_processes_cause_one_refresh() {
    five_sessions_cause_one_refresh(&[("MCPOOL_DISABLE", "1")]);
}

fn signed_in_long_ago() -> (Issuer, World) {
    let (issuer, world) = (Issuer::start(), World::new());
    issuer.tokens.lock().unwrap().life = Some(3600);
    log_in(&world, &["--url", &issuer.mock.url()]);
    let grant = grant_file(&world);
    let mut stored: serde_json::Value = serde_json::from_slice(&fs::read(&grant).unwrap()).unwrap();
    stored["content"]["credentials"]["token_received_at"] = 0.into();
    fs::write(grant, stored.to_string()).unwrap();
    (issuer, world)
}

#[test]
fn an_issuer_that_is_down_is_not_asked_for_each_call() {
    let (issuer, world) = signed_in_long_ago();
    issuer.tokens.lock().unwrap().is_down = true;
    let began = Instant::now();
    world.run(&issuer.mock.url(), &[], &[]).working();
    let attempts = issuer.mock.count(is_refresh) as u64;
    assert!(
        (1..=1 + began.elapsed().as_secs() / 10).contains(&attempts),
        "{attempts}"
    );
}

#[test]
fn a_sign_out_reaches_running_sessions() {
    let (issuer, world) = signed_in();
    let session = world.run(&issuer.mock.url(), &[], &[]).working();
    let socket = world
        .run(&issuer.mock.url(), &["--transport", "ws"], &[])
        .working();
    fs::remove_dir_all(world.home().join(".mcpool/tokens")).unwrap();
    expect_error(&session.call("echo"), ASKS);
    assert!(socket.call("echo").get("result").is_none());
}

#[test]
fn a_running_session_sends_the_token_of_the_latest_login() {
    let (issuer, world) = signed_in();
    let session = world.run(&issuer.mock.url(), &[], &[]).working();
    log_in(&world, &["--url", &issuer.mock.url()]);
    expect_result(&session.call("later"));
    let first = issuer.mock.wait_for(1, |it| it.tool() == "later");
    assert_eq!(first.header("authorization"), "Bearer access-2");
}

#[test]
fn a_token_that_is_about_to_expire_is_never_sent() {
    let (issuer, world) = signed_in_long_ago();
    world.run(&issuer.mock.url(), &[], &[]).working();
    assert_eq!(
        issuer
            .mock
            .count(|it| it.header("authorization") == "Bearer access-1"),
        0
    );
    assert_eq!(issuer.mock.count(is_refresh), 1);
}

fn grant_file(world: &World) -> PathBuf {
    let is_grant = |path: &PathBuf| path.extension().is_some_and(|end| end == "grant");
    token_files(world).into_iter().find(is_grant).unwrap()
}

#[test]
fn a_revoked_grant_is_presented_once_and_a_login_mends_the_running_session() {
    let (issuer, world) = signed_in();
    let session = world.run(&issuer.mock.url(), &[], &[]).working();
    issuer.tokens.lock().unwrap().is_revoked = true;
    expect_error(&session.call("echo"), ASKS);
    expect_error(&session.call("echo"), ASKS);
    assert_eq!(issuer.mock.count(is_refresh), 1);
    log_in(&world, &[]);
    expect_result(&session.call("echo"));
}

#[test]
fn tokens_belong_to_the_whole_identity_and_not_to_the_name() {
    let (issuer, world) = signed_in();
    let url = issuer.mock.url();
    Process::start(&mut world.command(&["run", "--name", "other", "--url", &url])).working();
    let own = format!("{}/own", issuer.mock.origin);
    for field in [
        "client-id",
        "scopes",
        "audiences",
        "authorization-url",
        "token-url",
        "registration-url",
        "redirect-uri",
        "token-param-name",
    ] {
        let session = world.run(&url, &[&format!("--oauth-{field}"), &own], &[]);
        expect_error(&session.initialize(), ASKS);
    }
    let other = Issuer::start();
    expect_error(&world.run(&other.mock.url(), &[], &[]).initialize(), ASKS);
    assert_eq!(
        other
            .mock
            .count(|it| !it.header("authorization").is_empty()),
        0
    );
}

#[test]
fn every_field_of_a_config_is_honoured() {
    let (issuer, world) = (Issuer::start(), World::new());
    let own = |path| format!("{}/own/{path}", issuer.mock.origin);
    let mut oauth = json!({
        "scopes": ["write", "read"],
        "audiences": ["b", "a"],
        "authorizationUrl": own("authorize"),
        "tokenUrl": own("token"),
        "registrationUrl": own("register"),
        "redirectUri": "http://localhost:0/back",
        "tokenParamName": "key",
    });
    let sign_in = |oauth: &serde_json::Value| {
        let server = json!({"type": "http", "url": issuer.mock.url(), "oauth": oauth});
        let config = json!({"mcpServers": {"web": server}}).to_string();
        fs::write(world.home().join("servers.json"), config).unwrap();
        log_in(&world, &["--config", "servers.json"])
    };
    let run = || Process::start(&mut world.command(&["run", "--config", "servers.json", "web"]));

    let page = sign_in(&oauth);
    let asked = fields(page.query().unwrap());
    assert_eq!(page.path(), "/own/authorize");
    assert_eq!([&asked["scope"], &asked["audience"]], ["read write", "a b"]);
    assert!(asked["redirect_uri"].starts_with("http://localhost:"));
    assert!(asked["redirect_uri"].ends_with("/back"));
    assert_eq!(issuer.mock.count(|it| it.target == "/own/register"), 1);
    run().working();
    let call = issuer.mock.wait_for(1, |it| it.tool() == "echo");
    assert_eq!(
        (&*call.target, call.header("authorization")),
        ("/mcp?key=access-1", "")
    );

    (oauth["clientId"], oauth["clientSecret"]) = ("id".into(), "secret".into());
    assert_eq!(fields(sign_in(&oauth).query().unwrap())["client_id"], "id");
    issuer.tokens.lock().unwrap().is_expired = true;
    run().working();
    let refresh = issuer.mock.wait_for(1, is_refresh);
    assert_eq!(refresh.target, "/own/token");
    assert_eq!(refresh.header("authorization"), "Basic aWQ6c2VjcmV0");
    let sent = fields(&refresh.body);
    assert_eq!(
        [&sent["audience"], &sent["resource"]],
        ["a b", &issuer.mock.url()]
    );
}

#[test]
fn a_token_file_of_a_later_format_is_refused_and_a_damaged_one_asks_for_a_login() {
    let (issuer, world) = signed_in();
    for (text, expected) in [
        (r#"{"version":2,"content":{}}"#, "has format 2"),
        ("{", ASKS),
    ] {
        fs::write(grant_file(&world), text).unwrap();
        let session = world.run(&issuer.mock.url(), &[], &[("MCPOOL_DISABLE", "1")]);
        expect_error(&session.initialize(), expected);
    }
}
