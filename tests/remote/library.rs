//! Each transport through the library, on smol and on tokio.

use std::sync::Mutex;

use mcpool_smol::{Builder, CallError, Lease, ServerConfig, Transport};
use smol::future::zip;

use crate::mock::{Exchange, Mock, reply};

macro_rules! on_both_runtimes {
    ($($test:ident),* $(,)?) => {
        mod on_smol {
            $(#[test]
            fn $test() {
                smol::block_on(super::$test(super::isolated(mcpool_smol::builder())));
            })*
        }
        mod on_tokio {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(super::isolated(mcpool_tokio::builder())).await;
            })*
        }
    };
}

on_both_runtimes!(
    http_is_private_keeps_bytes_and_ends_its_session,
    an_expired_session_is_set_up_once_for_all_its_waiters,
    a_failed_post_fails_its_call_alone,
    credentials_stay_within_their_origin_and_out_of_errors,
    sse_carries_calls,
    a_websocket_is_shared_and_survives_a_message_over_the_limit,
);

/// Arguments that any re-encoding would change.
const ODD: &str = r#"{"z":1.10,"a":123456789012345678901234567890}"#;
const LIMIT: usize = 1 << 16;

fn isolated(builder: Builder) -> Builder {
    let patient = |transport| mcpool_smol::EntryOptions {
        start_timeout: crate::mock::PATIENCE,
        ..mcpool_smol::EntryOptions::for_transport(transport)
    };
    let builder = builder.base_env([("A", "a")]).max_message_bytes(LIMIT);
    let transports = [Transport::Http, Transport::Sse, Transport::Websocket];
    (transports.into_iter()).fold(builder, |it, kind| it.entry_options(kind, patient(kind)))
}

fn config(transport: Transport, url: String) -> ServerConfig {
    ServerConfig {
        transport: Some(transport),
        url: Some(url),
        headers: [("X-Key".into(), "header-secret".into())].into(),
        ..ServerConfig::default()
    }
}

async fn call(lease: &Lease, tool: &str) -> Result<(), CallError> {
    let params = format!(r#"{{"name":"{tool}","arguments":{ODD}}}"#);
    let result = lease.call_raw("tools/call", &params).await?;
    assert!(result.contains(&params), "{result}");
    Ok(())
}

fn oversized(id: &serde_json::Value) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","result":"{}","id":{id}}}"#,
        "x".repeat(LIMIT)
    )
}

async fn http_is_private_keeps_bytes_and_ends_its_session(builder: Builder) {
    let (mock, pool) = (Mock::start(|exchange| exchange.serve()), builder.build());
    let (sessions, config) = (
        [pool.session(), pool.session()],
        config(Transport::Http, mock.url()),
    );
    let _first = sessions[0].acquire("web", &config).await.unwrap();
    let second = sessions[1].acquire("web", &config).await.unwrap();
    call(&second, "echo").await.unwrap();
    let seen = mock.wait_for(1, |request| request.tool() == "echo");
    let headers = ["mcp-session-id", "mcp-protocol-version", "x-key"].map(|name| seen.header(name));
    assert_eq!(headers, ["2", "2025-11-25", "header-secret"]);
    let snapshot = pool.snapshot();
    assert_eq!((snapshot.total, snapshot.subprocess_count), (2, 0));
    pool.drain_all().await;
    mock.wait_for(2, |request| request.verb == "DELETE");
}

async fn an_expired_session_is_set_up_once_for_all_its_waiters(builder: Builder) {
    let mock = Mock::start(|exchange| {
        let request = &exchange.request;
        if request.tool() == "echo" && request.header("mcp-session-id") == "1" {
            exchange.mock.wait_for(3, |other| other.tool() == "echo");
            let error = serde_json::json!({"code": -32602, "message": "Session not found"});
            let body =
                serde_json::json!({"jsonrpc": "2.0", "id": request.json["id"], "error": error});
            return exchange.json(404, &body);
        }
        exchange.serve();
    });
    let pool = builder.build();
    let (session, config) = (pool.session(), config(Transport::Http, mock.url()));
    let lease = session.acquire("web", &config).await.unwrap();
    let subscribe = lease.call_raw("resources/subscribe", r#"{"uri":"a:b"}"#);
    subscribe.await.unwrap();
    let echo = async || call(&lease, "echo").await.unwrap();
    zip(echo(), zip(echo(), echo())).await;
    assert_eq!(mock.count(|request| request.method() == "initialize"), 2);
    let restored = mock.wait_for(2, |request| request.method() == "resources/subscribe");
    assert_eq!(restored.header("mcp-session-id"), "2");
}

async fn a_failed_post_fails_its_call_alone(builder: Builder) {
    let mock = Mock::start(|exchange| match exchange.request.tool() {
        "slow" => {
            exchange.mock.wait_for(1, |other| other.tool() == "last");
            exchange.serve();
        }
        "busy" => exchange.respond(503, &[], "header-secret"),
        "page" => exchange.respond(200, &[("Content-Type", "text/html")], "<p>header-secret"),
        "drop" => {}
        "stray" => {
            let error =
                serde_json::json!({"code": -32602, "message": "no browser has this session ID"});
            let id = &exchange.request.json["id"];
            exchange.json(
                400,
                &serde_json::json!({"jsonrpc": "2.0", "id": id, "error": error}),
            );
        }
        "cut" => exchange.begin_stream(),
        "large body" => exchange.respond(200, &[], &oversized(&exchange.request.json["id"])),
        "large event" => {
            exchange.begin_stream();
            exchange.event(oversized(&exchange.request.json["id"]));
        }
        _ => exchange.serve(),
    });
    let pool = builder.build();
    let (session, config) = (pool.session(), config(Transport::Http, mock.url()));
    let lease = session.acquire("web", &config).await.unwrap();
    let failures = async {
        for (tool, expected) in [
            ("busy", "HTTP 503"),
            ("stray", "no browser"),
            ("page", "no JSON-RPC reply"),
            ("drop", "may or may not have taken effect"),
            ("cut", "may or may not have taken effect"),
            ("large body", "over the limit of 65536"),
            ("large event", "over the limit of 65536"),
        ] {
            let error = call(&lease, tool).await.unwrap_err().to_string();
            assert!(
                error.contains(expected) && !error.contains("secret"),
                "{tool}: {error}"
            );
            assert_eq!(mock.count(|request| request.tool() == tool), 1);
        }
        call(&lease, "last").await.unwrap();
    };
    zip(call(&lease, "slow"), failures).await.0.unwrap();
    assert_eq!(mock.count(|request| request.method() == "initialize"), 1);
}

async fn credentials_stay_within_their_origin_and_out_of_errors(builder: Builder) {
    let other = Mock::start(|exchange| exchange.serve());
    let elsewhere = other.url();
    let mock = Mock::start(
        move |exchange| match exchange.request.target.split('?').next() {
            Some("/moved") => exchange.respond(307, &[("Location", "/mcp")], ""),
            Some("/away") => exchange.respond(307, &[("Location", &elsewhere)], ""),
            Some("/sse") => {
                exchange.begin_stream();
                exchange.write(&format!("event: endpoint\ndata: {elsewhere}\n\n"));
            }
            Some("/drop") => {}
            _ => exchange.serve(),
        },
    );
    let origin = mock.origin.replace("://", "://user:url-secret@");
    let at = |transport, path| config(transport, format!("{origin}{path}?key=query-secret"));
    let pool = builder.build();
    let session = pool.session();
    for (transport, path, expected) in [
        (Transport::Http, "/away", "HTTP 307"),
        (Transport::Sse, "/away", "HTTP 307"),
        (Transport::Websocket, "/away", "HTTP 307"),
        (Transport::Sse, "/sse", "another origin"),
        (Transport::Http, "/drop", "the connection broke"),
    ] {
        let error = session
            .acquire("web", &at(transport, path))
            .await
            .unwrap_err();
        let error = format!("{error} {error:?}");
        assert!(
            error.contains(expected) && !error.contains("secret"),
            "{error}"
        );
    }
    assert_eq!(other.count(|_| true), 0);
    let lease = session.acquire("web", &at(Transport::Http, "/moved")).await;
    call(&lease.unwrap(), "echo").await.unwrap();
}

async fn sse_carries_calls(builder: Builder) {
    let stream = Mutex::new(None::<Exchange>);
    let mock = Mock::start(move |exchange| {
        let mut stream = stream.lock().unwrap();
        if exchange.request.verb == "GET" {
            exchange.begin_stream();
            exchange.write("event: endpoint\r\ndata: /messages?session=7\r\n\r\n");
            *stream = Some(exchange);
        } else if exchange.request.tool() == "busy" {
            exchange.respond(503, &[], "");
        } else {
            exchange.respond(202, &[], "Accepted");
            reply(&exchange.request.body).inspect(|reply| stream.as_ref().unwrap().event(reply));
        }
    });
    let pool = builder.build();
    let (session, config) = (pool.session(), config(Transport::Sse, mock.url()));
    let lease = session.acquire("web", &config).await.unwrap();
    let refused = call(&lease, "busy").await;
    assert!(
        matches!(refused, Err(CallError::Rejected { .. })),
        "{refused:?}"
    );
    call(&lease, "echo").await.unwrap();
    let seen = mock.wait_for(1, |request| request.tool() == "echo");
    assert_eq!(seen.target, "/messages?session=7");
    assert_eq!(seen.header("x-key"), "header-secret");
}

async fn a_websocket_is_shared_and_survives_a_message_over_the_limit(builder: Builder) {
    let mock = Mock::start(|exchange| {
        exchange.serve_websocket(|text| {
            let message: serde_json::Value = serde_json::from_str(text).unwrap();
            match message["params"]["name"].as_str() {
                Some("large") => Some(oversized(&message["id"])),
                _ => reply(text),
            }
        });
    });
    let pool = builder.build();
    let config = config(Transport::Websocket, mock.url().replace("http", "ws"));
    let sessions = [pool.session(), pool.session()];
    let first = sessions[0].acquire("web", &config).await.unwrap();
    let second = sessions[1].acquire("web", &config).await.unwrap();
    let large = call(&first, "large").await;
    assert!(
        matches!(large, Err(CallError::TooLarge { .. })),
        "{large:?}"
    );
    call(&second, "echo").await.unwrap();
    assert_eq!(mock.count(|_| true), 1);
    let seen = mock.wait_for(1, |_| true);
    let headers = ["sec-websocket-protocol", "x-key"].map(|name| seen.header(name));
    assert_eq!(headers, ["mcp", "header-secret"]);
    assert_eq!(pool.snapshot().subprocess_count, 0);
}
