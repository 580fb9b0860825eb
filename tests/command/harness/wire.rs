//! The threads behind a client, so that no test ever blocks on a pipe.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use serde_json::{Value, json};

/// How a client answers `roots/list`.
#[derive(Clone, Copy)]
pub enum Roots {
    /// With these URIs.
    Are(&'static [&'static str]),
    /// With an error.
    Refused,
    /// Never.
    Silent,
}

/// One line that a client received. `json` is null if a `Value` cannot hold it.
pub struct Line {
    pub text: String,
    pub json: Value,
}

struct Shared {
    roots: Mutex<Option<Roots>>,
    stalled: Mutex<bool>,
    resumed: Condvar,
}

pub struct Wire {
    /// `None` closes the client's output.
    outgoing: Sender<Option<Vec<u8>>>,
    pub incoming: Receiver<Line>,
    shared: Arc<Shared>,
}

impl Wire {
    pub fn new(
        reader: impl Read + Send + 'static,
        mut writer: impl Write + Send + 'static,
        roots: Option<Roots>,
    ) -> Self {
        let shared = Arc::new(Shared {
            roots: Mutex::new(roots),
            stalled: Mutex::new(false),
            resumed: Condvar::new(),
        });
        let (outgoing, queue) = mpsc::channel::<Option<Vec<u8>>>();
        let (inbox, incoming) = mpsc::channel();
        thread::spawn(move || {
            let mut chunks = queue.iter().map_while(|chunk| chunk);
            chunks.try_for_each(|chunk| writer.write_all(&chunk))
        });
        let (answers, control) = (outgoing.clone(), Arc::clone(&shared));
        thread::spawn(move || read(reader, &control, &answers, &inbox));
        Self {
            outgoing,
            incoming,
            shared,
        }
    }

    pub fn write(&self, bytes: Vec<u8>) {
        self.outgoing
            .send(Some(bytes))
            .expect("the peer has closed its input");
    }

    pub fn close(&self) {
        // The writer has already ended if the peer has.
        let _ = self.outgoing.send(None);
    }

    pub fn set_roots(&self, roots: Roots) {
        *self.shared.roots.lock().unwrap() = Some(roots);
    }

    pub fn set_stalled(&self, stalled: bool) {
        *self.shared.stalled.lock().unwrap() = stalled;
        self.shared.resumed.notify_all();
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.close();
        self.set_stalled(false);
    }
}

/// Roots are answered here because the pool allows 2 s for it, whatever the test is doing.
fn read(
    reader: impl Read,
    shared: &Shared,
    answers: &Sender<Option<Vec<u8>>>,
    inbox: &Sender<Line>,
) {
    for text in BufReader::new(reader).lines().map_while(Result::ok) {
        let stalled = shared.stalled.lock().unwrap();
        drop(shared.resumed.wait_while(stalled, |stalled| *stalled));
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        let roots = shared
            .roots
            .lock()
            .unwrap()
            .filter(|_| json["method"] == "roots/list");
        let (key, body) = match roots {
            Some(Roots::Are(uris)) => {
                let roots: Value = uris.iter().map(|uri| json!({"uri": uri})).collect();
                ("result", json!({"roots": roots}))
            }
            Some(Roots::Refused) => ("error", json!({"code": -32601, "message": "no roots"})),
            Some(Roots::Silent) => continue,
            None => {
                let _ = inbox.send(Line { text, json });
                continue;
            }
        };
        let answer = json!({"jsonrpc": "2.0", "id": json["id"], key: body});
        let _ = answers.send(Some(format!("{answer}\n").into_bytes()));
    }
}
