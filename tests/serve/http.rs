//! An HTTP client that sends exactly what it is told to, on a connection of its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use crate::fixture::PATIENCE;

#[derive(Clone)]
pub struct Request {
    pub address: SocketAddr,
    pub line: String,
    pub headers: Vec<(&'static str, String)>,
}

impl Request {
    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self
    }

    pub fn with(self, name: &'static str, value: impl ToString) -> Self {
        let mut request = self.without(name);
        request.headers.push((name, value.to_string()));
        request
    }

    /// Sends it, and waits for nothing.
    pub fn begin(&self, body: impl ToString) -> Pending {
        let (mut text, body) = (format!("{} HTTP/1.1\r\n", self.line), body.to_string());
        for (name, value) in &self.headers {
            text += &format!("{name}: {value}\r\n");
        }
        if !text.contains("content-length") && !text.contains("transfer-encoding") {
            text += &format!("content-length: {}\r\n", body.len());
        }
        let mut socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
            .write_all(format!("{text}\r\n{body}").as_bytes())
            .unwrap();
        Pending(BufReader::new(socket))
    }

    pub fn send(&self, body: impl ToString) -> Response {
        self.begin(body).response()
    }
}

/// Dropping it, or its response, disconnects.
pub struct Pending(BufReader<TcpStream>);

impl Pending {
    fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(
            self.0.read_line(&mut line).unwrap(),
            0,
            "the connection ended"
        );
        line.trim_end().into()
    }

    fn take(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    pub fn response(mut self) -> Response {
        let status = self.line()[9..12].parse().unwrap();
        let lines = std::iter::from_fn(|| Some(self.line()).filter(|line| !line.is_empty()));
        let headers = lines.collect();
        Response {
            status,
            headers,
            rest: self,
            events: String::new(),
        }
    }
}

pub struct Response {
    pub status: u16,
    headers: Vec<String>,
    rest: Pending,
    events: String,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        (self.headers.iter()).find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The body, or on an event stream its next message. `None` at the end of the stream.
    pub fn next_text(&mut self) -> Option<String> {
        if let Some(length) = self.header("content-length") {
            let length = length.parse().unwrap();
            return Some(self.rest.take(length)).filter(|_| length > 0);
        }
        loop {
            while let Some(end) = self.events.find('\n') {
                let line: String = self.events.drain(..=end).collect();
                if let Some(data) = line.strip_prefix("data: ") {
                    return Some(data.trim_end().into());
                }
            }
            match usize::from_str_radix(&self.rest.line(), 16).unwrap() {
                0 => return None,
                length => self.events += &self.rest.take(length + 2)[..length],
            }
        }
    }

    pub fn text(&mut self) -> String {
        self.next_text().expect("the response has no more")
    }

    pub fn json(&mut self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// What a tool of the fixture answered.
    #[track_caller]
    pub fn answer(&mut self) -> Value {
        let mut reply = self.json();
        assert!(reply["result"].is_object(), "{reply}");
        reply["result"]["structuredContent"].take()
    }

    /// Expects an error with this status, whose message has these words.
    #[track_caller]
    pub fn expect_refusal(mut self, status: u16, words: &str) {
        let body = self.json();
        let message = body["error"]["message"].as_str().unwrap_or_default();
        assert!(
            self.status == status && message.contains(words),
            "{} {body}",
            self.status
        );
    }
}
