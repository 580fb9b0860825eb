//! An HTTP server that a test scripts, and an MCP server on top of it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::protocol::Role;
use tungstenite::{Message, WebSocket};

/// Reached only when a test is about to fail.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: String,
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub json: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or_default()
    }

    pub fn tool(&self) -> &str {
        self.json["params"]["name"].as_str().unwrap_or_default()
    }

    fn read(socket: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(socket);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let mut words = head.first()?.split(' ').map(String::from);
        let pairs = head.iter().filter_map(|line| line.split_once(':'));
        let headers: BTreeMap<_, _> = pairs
            .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
            .collect();
        let length = headers.get("content-length").map_or(Ok(0), |n| n.parse());
        let mut body = String::new();
        reader.take(length.ok()?).read_to_string(&mut body).ok()?;
        Some(Self {
            verb: words.next()?,
            target: words.next()?,
            headers,
            json: serde_json::from_str(&body).unwrap_or_default(),
            body,
        })
    }
}

/// One request's connection, which is closed on drop.
pub struct Exchange {
    pub request: Request,
    pub socket: TcpStream,
    pub mock: Mock,
}

impl Exchange {
    pub fn respond(&self, status: u16, headers: &[(&str, &str)], body: &str) {
        let headers = headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"));
        let headers: String = headers.collect();
        self.write(&format!(
            "HTTP/1.1 {status} -\r\nConnection: close\r\n{headers}\r\n{body}"
        ));
    }

    pub fn json(&self, status: u16, body: &Value) {
        self.respond(
            status,
            &[("Content-Type", "application/json")],
            &body.to_string(),
        );
    }

    pub fn begin_stream(&self) {
        self.respond(200, &[("Content-Type", "text/event-stream")], "");
    }

    pub fn event(&self, data: impl std::fmt::Display) {
        self.write(&format!("data: {data}\n\n"));
    }

    pub fn write(&self, text: &str) {
        // The client is free to hang up.
        let _ = (&self.socket).write_all(text.as_bytes());
    }

    /// Blocks until the client has closed the connection.
    pub fn wait_for_hang_up(&self) {
        let _ = (&self.socket).read(&mut [0]);
    }

    /// Accepts a WebSocket, and sends what `answer` makes of each message.
    pub fn serve_websocket(&self, answer: impl Fn(&str) -> Option<String>) {
        let key = self.request.header("sec-websocket-key");
        let proof = tungstenite::handshake::derive_accept_key(key.as_bytes());
        self.write(&format!(
            "HTTP/1.1 101 -\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Accept: {proof}\r\n\r\n"
        ));
        let mut socket = WebSocket::from_raw_socket(&self.socket, Role::Server, None);
        while let Ok(Message::Text(text)) = socket.read() {
            answer(&text).map(|reply| socket.send(reply.into()));
        }
    }

    /// Answers as a plain server of the handshake era. Sessions are numbered from 1.
    pub fn serve(&self) {
        let session = self.mock.count(|seen| seen.method() == "initialize");
        match reply(&self.request.body) {
            _ if self.request.header("upgrade") == "websocket" => self.serve_websocket(reply),
            _ if self.request.verb == "GET" => self.respond(405, &[], ""),
            None => self.respond(202, &[], ""),
            Some(reply) => {
                let session = ("Mcp-Session-Id", &*session.to_string());
                self.respond(
                    200,
                    &[("Content-Type", "application/json"), session],
                    &reply,
                );
            }
        }
    }
}

/// The reply to a message, if it is a request. A call gives back its own bytes.
pub fn reply(text: &str) -> Option<String> {
    let message: Value = serde_json::from_str(text).ok()?;
    let result = match message["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}, "resources": {"subscribe": true}},
            "serverInfo": {"name": "mock", "version": "1"},
        })
        .to_string(),
        "tools/list" => r#"{"tools":[{"name":"echo","inputSchema":{"type":"object"}}]}"#.into(),
        "resources/list" => r#"{"resources":[]}"#.into(),
        _ => format!(r#"{{"content":[],"echo":{text}}}"#),
    };
    let id = message.get("id")?;
    Some(format!(
        r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#
    ))
}

#[derive(Clone)]
pub struct Mock {
    pub origin: String,
    seen: Arc<(Mutex<Vec<Request>>, Condvar)>,
}

impl Mock {
    /// Each request gets a thread, so `handle` may wait for others.
    pub fn start(handle: impl Fn(Exchange) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let (seen, handle) = (Arc::default(), Arc::new(handle));
        let mock = Self { origin, seen };
        let shared = mock.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (mock, handle) = (shared.clone(), handle.clone());
                std::thread::spawn(move || {
                    let request = Request::read(&socket)?;
                    mock.seen.0.lock().unwrap().push(request.clone());
                    mock.seen.1.notify_all();
                    handle(Exchange {
                        request,
                        socket,
                        mock,
                    });
                    Some(())
                });
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub fn count(&self, matches: impl Fn(&Request) -> bool) -> usize {
        let seen = self.seen.0.lock().unwrap();
        seen.iter().filter(|request| matches(request)).count()
    }

    /// The `nth` request that matches, counting from 1, once it has come.
    #[track_caller]
    pub fn wait_for(&self, nth: usize, matches: impl Fn(&Request) -> bool) -> Request {
        let find = |seen: &[Request]| seen.iter().filter(|it| matches(it)).nth(nth - 1).cloned();
        let (seen, changed) = (self.seen.0.lock().unwrap(), &self.seen.1);
        let seen = changed.wait_timeout_while(seen, PATIENCE, |seen| find(seen).is_none());
        let seen = seen.unwrap().0.clone();
        find(&seen).unwrap_or_else(|| panic!("no such request came: {seen:#?}"))
    }
}
