//! What is refused, and what is never shown.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libtest_mimic::Trial;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{tests, wait_until};
use crate::harness::{Host, TOKEN, call, initialize};

const ROUTES: [&str; 7] = [
    "POST /mcp/a",
    "GET /mcp/a",
    "GET /workspace/mcp",
    "POST /workspace/mcp/a/restart",
    "GET /capabilities",
    "GET /metrics",
    "GET /elsewhere",
];

pub fn tests() -> Vec<Trial> {
    tests![
        every_route_but_healthz_needs_the_token,
        a_foreign_host_or_origin_is_refused_with_or_without_a_token,
        a_generated_token_is_private_and_lasts,
        bad_flags_and_configs_stop_the_start,
        an_oversized_body_is_refused_and_the_session_goes_on,
        malformed_requests_get_their_statuses,
        sessions_and_connections_are_limited,
        no_route_or_log_shows_a_secret,
    ]
}

fn every_route_but_healthz_needs_the_token() {
    let host = Host::running();
    let wrong = [
        "Bearer".into(),
        TOKEN.into(),
        format!("Basic {TOKEN}"),
        format!("Bearer {TOKEN}x"),
        format!("Bearer {}", &TOKEN[..5]),
    ];
    for request in ROUTES.map(|route| host.request(route)) {
        let wrong = wrong
            .iter()
            .map(|it| request.clone().with("authorization", it));
        for request in wrong.chain([request.clone().without("authorization")]) {
            let response = request.send(initialize(json!({})));
            assert_eq!(response.header("www-authenticate"), Some("Bearer"));
            response.expect_refusal(401, "token");
        }
    }
    assert_eq!(
        host.request("GET /healthz")
            .without("authorization")
            .send("")
            .status,
        200
    );
    assert!(host.fixture.journal().spawns().is_empty());
}

fn a_foreign_host_or_origin_is_refused_with_or_without_a_token() {
    for auth in [&[][..], &["--no-auth"]] {
        let host = Host::new().start(&[auth, &["--allow-host", "team.example"]].concat(), &[]);
        let port = host.request("").address.port();
        for route in ROUTES.into_iter().chain(["GET /healthz"]) {
            let request = || host.request(route);
            for name in [
                "evil.example",
                "localhost.evil.example",
                "localhost:1@evil.example",
                "192.0.2.1",
            ] {
                request()
                    .with("host", name)
                    .send("")
                    .expect_refusal(403, "--allow-host");
            }
            request()
                .without("host")
                .send("")
                .expect_refusal(403, "Host");
            for origin in [
                &format!("http://evil.example:{port}"),
                "null",
                "http://localhost:1",
            ] {
                request()
                    .with("origin", origin)
                    .send("")
                    .expect_refusal(403, "Origin");
            }
        }
        for name in [&format!("localhost:{port}"), "[::1]:1", "Team.Example"] {
            let mut own = host.request("GET /capabilities").with("host", name);
            if !auth.is_empty() {
                own = own.without("authorization");
            }
            assert_eq!(
                own.with("origin", format!("https://{name}"))
                    .send("")
                    .status,
                200
            );
        }
    }
}

fn a_generated_token_is_private_and_lasts() {
    let unset = [("MCPOOL_TOKEN", "")];
    let mut host = Host::new().start(&[], &unset);
    let file = host.path(".mcpool/token.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let stored: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let token = stored["token"].as_str().unwrap();
    assert!(stored["version"] == 1 && token.len() == 64 && !host.log().contains(token));
    host.stop(Signal::INT);
    host = host.start(&[], &unset);
    let request = host.request("GET /capabilities");
    assert_eq!(request.send("").status, 401);
    assert_eq!(
        request
            .with("authorization", format!("bearer {token}"))
            .send("")
            .status,
        200
    );
    host.stop(Signal::INT);

    for (text, words) in [
        (r#"{"version":2}"#, "upgrade"),
        (r#"{"version":1}"#, "ASCII"),
        ("{", "damaged"),
    ] {
        fs::write(&file, text).unwrap();
        host.expect_no_start(&[], &unset, words);
    }
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    host.expect_no_start(&[], &unset, "other users");
}

fn bad_flags_and_configs_stop_the_start() {
    let mut host = Host::new();
    // An address for documentation, which no machine has, so nothing could listen there.
    host.expect_no_start(&["--no-auth", "--listen", "192.0.2.1:0"], &[], "loopback");
    host.expect_no_start(&["--listen", "8808"], &[], "a host and a port");
    host.expect_no_start(
        &["--mcp-budget-mode", "enforce"],
        &[],
        "--mcp-client-budget",
    );
    host.expect_no_start(
        &["--mcp-budget-mode", "strict"],
        &[],
        "off, warn or enforce",
    );
    host.expect_no_start(&["--allow-host", "https://team.example"], &[], "no scheme");
    host.expect_no_start(&[], &[("MCPOOL_TOKEN", "two words")], "MCPOOL_TOKEN");
    fs::write(host.path("servers.json"), "{\n\"mcpServers\": ]").unwrap();
    host.expect_no_start(&[], &[], "line 2");
}

fn an_oversized_body_is_refused_and_the_session_goes_on() {
    let host = Host::new();
    fs::create_dir(host.path(".mcpool")).unwrap();
    fs::write(
        host.path(".mcpool/config.toml"),
        "max_message_bytes = 100_000",
    )
    .unwrap();
    let host = host.start(&[], &[]);
    let session = host.session("a");
    let echo = |size| call("echo", json!({"pad": "x".repeat(size)})).to_string();
    let chunked = |body: String| {
        let chunks = body.as_bytes().chunks(9000);
        let chunks =
            chunks.map(|it| format!("{:x}\r\n{}\r\n", it.len(), str::from_utf8(it).unwrap()));
        let request = session.clone().with("transfer-encoding", "chunked");
        request.send(chunks.collect::<String>() + "0\r\n\r\n")
    };
    for response in [
        session.send(echo(20_000_000)),
        session.clone().with("content-length", 1_u64 << 40).send(""),
        chunked(echo(100_000)),
    ] {
        response.expect_refusal(413, "limit of 100000 bytes");
    }
    assert_eq!(
        chunked(echo(90_000)).answer()["pad"]
            .as_str()
            .unwrap()
            .len(),
        90_000
    );
    assert_eq!(
        host.workspace()["byName"]["a"]["entrySummary"][0]["calls"],
        1
    );
}

fn malformed_requests_get_their_statuses() {
    let host = Host::running();
    let (session, echo) = (host.session("a"), &call("echo", json!({})));
    let with = |name, value| session.clone().with(name, value).send(echo);
    session.send("{").expect_refusal(400, "not valid JSON");
    session.send("").expect_refusal(400, "not valid JSON");
    with("content-type", "text/plain").expect_refusal(415, "application/json");
    with("accept", "text/html").expect_refusal(406, "text/event-stream");
    with("mcp-session-id", "0123").expect_refusal(404, "initialize");
    session
        .clone()
        .without("mcp-session-id")
        .send(echo)
        .expect_refusal(400, "Mcp-Session-Id");
    session.using("PUT").send(echo).expect_refusal(405, "POST");
    host.request("GET /mcp/a")
        .send("")
        .expect_refusal(405, "POST");
    host.request("POST /mcp/..%2Fsh")
        .send(initialize(json!({})))
        .expect_refusal(404, "\"../sh\"");
    assert!(host.fixture.journal().received("tools/call").is_empty());
}

fn sessions_and_connections_are_limited() {
    let host = Host::new().start(&["--max-sessions", "1"], &[]);
    let first = host.session("a");
    host.request("POST /mcp/a")
        .send(initialize(json!({})))
        .expect_refusal(503, "--max-sessions");
    first.using("DELETE").send("");
    host.session("a");

    let host = Host::new().start(&["--max-connections", "1"], &[]);
    let request = host.request("GET /capabilities");
    let held = request.send("");
    request.send("").expect_refusal(503, "--max-connections");
    drop(held);
    wait_until("room for a connection", || request.send("").status == 200);
}

fn no_route_or_log_shows_a_secret() {
    const SECRET: &str = "sk-0123456789-secret";
    let host = Host::new();
    let env = json!({"FIXTURE_SECRET": SECRET});
    host.configure(json!({
        "a": host.server(json!({"env": env})),
        "dies": host.server(json!({"env": env, "args": ["--fail-unless=never"]})),
        "broken": {"command": ["x", {"key": SECRET}], "env": env},
    }));
    let host = host.start(&[], &[]);
    let seen = host.session("a").whoami()["env"].to_string();
    assert!(seen.contains(SECRET) && !seen.contains(TOKEN), "{seen}");
    let failing = [
        "POST /mcp/dies",
        "POST /mcp/broken",
        "POST /workspace/mcp/dies/restart",
    ];
    let bodies = failing.into_iter().chain(ROUTES);
    let bodies = bodies.map(|route| host.request(route).send(initialize(json!({}))).text());
    let shown = bodies.collect::<String>() + &host.log();
    assert!(shown.contains(crate::fixture::LAST_WORDS), "{shown}");
    assert!(!shown.contains(SECRET) && !shown.contains(TOKEN), "{shown}");
}
