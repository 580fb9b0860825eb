//! `mcpool run --url`.

use std::sync::mpsc::channel;

use serde_json::{Value, json};

use crate::mock::{Exchange, Mock, PATIENCE, reply};
use crate::world::{World, expect_error, expect_result};

fn stateless(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

fn serve_stateless(exchange: &Exchange) {
    let request = &exchange.request;
    let region = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
    let result = match request.method() {
        "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {}}),
        "tools/list" => {
            json!({"tools": [{"name": "query", "inputSchema": {"properties": region}}]})
        }
        _ => json!({"content": []}),
    };
    exchange.json(
        200,
        &json!({"jsonrpc": "2.0", "id": request.json["id"], "result": result}),
    );
}

#[test]
fn a_request_on_a_calls_stream_reaches_that_caller_while_another_call_is_open() {
    let mock = Mock::start(|exchange| match exchange.request.tool() {
        tool @ ("ask" | "wait") => {
            exchange.begin_stream();
            if tool == "ask" {
                exchange
                    .event(json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create"}));
            }
            exchange.mock.wait_for(1, |other| other.json["id"] == "q");
            exchange.event(reply(&exchange.request.body).unwrap());
        }
        _ => exchange.serve(),
    });
    let world = World::new();
    let open = || {
        world
            .run(&mock.url(), &[], &[("MCPOOL_TRANSPORTS", "http")])
            .working()
    };
    let (ann, bob) = (open(), open());
    ann.begin_call("wait");
    mock.wait_for(1, |request| request.tool() == "wait");
    let question = bob.call("ask");
    assert_eq!(question["method"], "elicitation/create");
    bob.send(json!({"id": question["id"], "result": {"action": "decline"}}));
    for session in [ann, bob] {
        expect_result(&session.receive());
        expect_result(&session.call("echo"));
    }
    assert_eq!(mock.count(|request| request.method() == "initialize"), 1);
}

#[test]
fn each_session_has_its_own_proxy() {
    let [server, proxy] = [(); 2].map(|()| Mock::start(|exchange| exchange.serve()));
    let (world, url) = (World::new(), server.url());
    let calls = |mock: &Mock| mock.count(|request| request.tool() == "echo");
    // This one starts the daemon.
    let proxied = [
        ("MCPOOL_TRANSPORTS", "http"),
        ("HTTP_PROXY", &*proxy.origin),
    ];
    let _first = world.run(&url, &[], &proxied).working();
    assert_eq!(proxy.wait_for(1, |_| true).target, url);
    assert_eq!((calls(&proxy), calls(&server)), (1, 0));
    let _second = world.run(&url, &[], &[]).working();
    let _third = (world.run(&url, &[], &[proxied[1], ("no_proxy", "::1, 127.0.0.1:80")])).working();
    assert_eq!((calls(&proxy), calls(&server)), (1, 2));
}

#[test]
fn a_refused_probe_lets_the_client_fall_back() {
    let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No"}});
    for (status, body) in [
        (400, error.to_string()),
        (404, String::new()),
        (405, "No".into()),
    ] {
        let mock = Mock::start(move |exchange| match exchange.request.method() {
            "server/discover" => exchange.respond(status, &[], &body),
            _ => exchange.serve(),
        });
        let world = World::new();
        let session = world.run(&mock.url(), &[], &[]);
        session.ask("server/discover", stateless(json!({})));
        assert_eq!(session.receive()["error"]["code"], -32601, "for {status}");
        session.working();
    }
}

#[test]
fn one_sessions_bad_key_says_nothing_about_the_servers_era() {
    let mock = Mock::start(|exchange| match exchange.request.header("x-key") {
        "good" => serve_stateless(&exchange),
        _ => exchange.respond(403, &[], ""),
    });
    let world = World::new();
    let discover = |header| {
        let session = world.run(&mock.url(), &["--header", header], &[]);
        session.ask("server/discover", stateless(json!({})));
        (session.receive(), session)
    };
    let (refusal, _keeps_the_daemon) = discover("X-Key: bad");
    assert_eq!(refusal["error"]["code"], -32601);
    expect_result(&discover("X-Key: good").0);
}

#[test]
fn an_outage_is_not_taken_for_a_server_of_the_other_era() {
    let (mock, world) = (Mock::start(|it| it.respond(503, &[], "")), World::new());
    let session = world.run(&mock.url(), &[], &[]);
    session.ask("server/discover", stateless(json!({})));
    let reply = session.receive();
    expect_error(&reply, "HTTP 503");
    assert_ne!(reply["error"]["code"], -32601);
}

#[test]
fn a_stateless_cancel_is_a_disconnect() {
    let (hung_up, heard) = channel();
    let mock = Mock::start(move |exchange| match exchange.request.tool() {
        "hang" => {
            exchange.wait_for_hang_up();
            hung_up.send(()).unwrap();
        }
        _ => serve_stateless(&exchange),
    });
    let world = World::new();
    let session = world.run(&mock.url(), &[], &[]);
    session.ask("tools/call", stateless(json!({"name": "hang"})));
    mock.wait_for(1, |request| request.tool() == "hang");
    session.send(json!({"method": "notifications/cancelled", "params": {"requestId": 1}}));
    heard.recv_timeout(PATIENCE).unwrap();
    session.ask("tools/call", stateless(json!({"name": "echo"})));
    expect_result(&session.receive());
    assert_eq!(
        mock.count(|it| it.method().starts_with("notifications/")),
        0
    );
}

#[test]
fn a_call_that_lacks_its_tools_headers_is_sent_again_with_them() {
    let mock = Mock::start(|exchange| {
        if exchange.request.tool() == "query"
            && exchange.request.header("mcp-param-region").is_empty()
        {
            let error = json!({"code": -32020, "message": "Header mismatch"});
            return exchange.json(400, &json!({"jsonrpc": "2.0", "id": null, "error": error}));
        }
        serve_stateless(&exchange);
    });
    let world = World::new();
    let session = world.run(&mock.url(), &[], &[]);
    let call = json!({"name": "query", "arguments": {"region": "a\r\nb"}});
    session.ask("tools/call", stateless(call));
    expect_result(&session.receive());
    let seen = mock.wait_for(2, |request| request.tool() == "query");
    let names = [
        "mcp-protocol-version",
        "mcp-method",
        "mcp-name",
        "mcp-param-region",
    ];
    let expected = ["2026-07-28", "tools/call", "query", "=?base64?YQ0KYg==?="];
    assert_eq!(names.map(|name| seen.header(name)), expected);
}

#[test]
fn bad_options_are_named_without_their_values() {
    let (mock, world) = (Mock::start(|exchange| exchange.serve()), World::new());
    for (options, expected) in [
        (&["ftp://user:secret@127.0.0.1/"][..], "scheme must be"),
        (&["secret"], "URL is unusable"),
        (&[&mock.url(), "--header", "Bearer secret"], "no colon"),
        (&[&mock.url(), "--header", "a secret: b"], "header's name"),
        (&[&mock.url(), "--header", "K: a\nsecret"], "line break"),
    ] {
        let output = world
            .command(&["run", "--url"])
            .args(options)
            .output()
            .unwrap();
        let text = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success());
        assert!(
            text.contains(expected) && !text.contains("secret"),
            "{text}"
        );
    }
}
