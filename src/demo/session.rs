//! A small MCP client: one session, as far as its tool list.

use std::io::{self, Read, Seek, SeekFrom};
use std::time::{Duration, Instant};

use mcpool_core::{Launch, Secrets};
use mcpool_driver::os_bytes;
use mcpool_driver::process::{ProcessInfo, ProcessTable};
use serde_json::{Value, json};
use smol::Timer;
use smol::future::FutureExt;
use smol::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use smol::process::{Child, ChildStdout, Command, Stdio};
use tempfile::NamedTempFile;

use super::server::{PROTOCOL_VERSION, method_not_found};
use crate::platform::process::{kill, terminate};
use crate::terminal::printable;

/// As long as the pool gives a start: it may include an install.
const START_TIMEOUT: Duration = Duration::from_secs(300);
/// How long a process gets to end by itself.
const GRACE: Duration = Duration::from_secs(2);
const MAX_LINE_BYTES: u64 = 64 * 1024 * 1024;
const STDERR_TAIL_BYTES: u64 = 2000;

pub(super) struct Session {
    child: Child,
    stdout: BufReader<ChildStdout>,
    /// A file, so that a talkative server never blocks.
    stderr: NamedTempFile,
    secrets: Secrets,
    spawned: Instant,
    last_id: u64,
}

impl Session {
    pub(super) fn spawn(mut command: Command) -> io::Result<Self> {
        let launch = Launch {
            args: command.get_args().map(os_bytes).collect(),
            env: std::env::vars_os()
                .map(|(name, value)| (os_bytes(name), os_bytes(value)))
                .collect(),
            ..Launch::default()
        };
        let stderr = NamedTempFile::new()?;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(stderr.as_file().try_clone()?);
        let spawned = Instant::now();
        let mut child = command.kill_on_drop(true).spawn()?;
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Ok(Self {
            child,
            stdout,
            stderr,
            secrets: Secrets::of(&launch, &[]),
            spawned,
            last_id: 0,
        })
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The time from the spawn to the whole tool list, or an explanation.
    pub(super) async fn list_tools(&mut self) -> Result<Duration, String> {
        let late = async {
            Timer::after(START_TIMEOUT).await;
            let seconds = START_TIMEOUT.as_secs();
            Err(format!(
                "no tool list within {seconds} s; check that it speaks MCP on stdio"
            ))
        };
        match self.converse().or(late).await {
            Ok(()) => Ok(self.spawned.elapsed()),
            Err(problem) => Err(format!(
                "{}{}",
                printable(&self.secrets.redact(&problem)),
                self.last_words()
            )),
        }
    }

    async fn converse(&mut self) -> Result<(), String> {
        let hello = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "capabilities": {},
            "clientInfo": {"name": "mcpool-demo", "version": env!("CARGO_PKG_VERSION")},
        });
        let server = self.request("initialize", hello).await?;
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
            .await;
        if server["capabilities"]["tools"].is_null() {
            return Ok(());
        }
        let mut cursors = Vec::new();
        let mut params = json!({});
        loop {
            let page = self.request("tools/list", params).await?;
            match page["nextCursor"].as_str().map(str::to_owned) {
                Some(cursor) if !cursor.is_empty() && !cursors.contains(&cursor) => {
                    params = json!({"cursor": cursor});
                    cursors.push(cursor);
                }
                _ => return Ok(()),
            }
        }
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.last_id += 1;
        let id = self.last_id;
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
            .await;
        loop {
            let mut line = Vec::new();
            let mut bounded = (&mut self.stdout).take(MAX_LINE_BYTES);
            if bounded.read_until(b'\n', &mut line).await.unwrap_or(0) == 0 {
                let end = match self.wait(Instant::now() + GRACE).await {
                    Some(status) => format!("ended ({status})"),
                    None => "closed its output".into(),
                };
                return Err(format!("the server {end} before it answered `{method}`"));
            }
            // Servers print banners on stdout.
            let message: Value = serde_json::from_slice(&line).unwrap_or_default();
            let their_id = &message["id"];
            match message["method"].as_str() {
                Some(_) if their_id.is_null() => {}
                Some("ping") => {
                    self.send(json!({"jsonrpc": "2.0", "id": their_id, "result": {}}))
                        .await;
                }
                Some(_) => self.send(method_not_found(their_id)).await,
                None if *their_id != id && their_id.as_str() != Some(&id.to_string()) => {}
                None if message["error"].is_null() => return Ok(message["result"].clone()),
                None => {
                    let reason = message["error"]["message"]
                        .as_str()
                        .unwrap_or("no reason given");
                    return Err(format!("the server refused `{method}`: {reason}"));
                }
            }
        }
    }

    /// A failed write shows as the end of the output, with a better explanation.
    async fn send(&mut self, message: Value) {
        if let Some(stdin) = &mut self.child.stdin {
            let _ = stdin.write_all(format!("{message}\n").as_bytes()).await;
        }
    }

    async fn wait(&mut self, deadline: Instant) -> Option<std::process::ExitStatus> {
        let status = self.child.status();
        let late = async {
            Timer::at(deadline).await;
            None
        };
        async { status.await.ok() }.or(late).await
    }

    /// The end of stderr, to append to a message. Empty if there is none.
    pub(super) fn last_words(&self) -> String {
        let tail = self.stderr_tail().unwrap_or_default();
        let tail = String::from_utf8_lossy(&tail);
        let tail = self.secrets.redact(&tail);
        let lines = tail
            .trim()
            .lines()
            .map(|line| format!("\n  {}", printable(line)));
        match lines.collect::<String>() {
            lines if lines.is_empty() => lines,
            lines => format!(". Its stderr ends with:{lines}"),
        }
    }

    fn stderr_tail(&self) -> io::Result<Vec<u8>> {
        // Opened anew, so that seeking does not move the place where the server writes.
        let mut file = self.stderr.reopen()?;
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(length.saturating_sub(STDERR_TAIL_BYTES)))?;
        let mut tail = Vec::new();
        file.take(STDERR_TAIL_BYTES).read_to_end(&mut tail)?;
        Ok(tail)
    }
}

/// Ends sessions as a client would: closes their input, then signals what is left of their trees.
/// They stay in `sessions` until they are gone, so an interrupted call can be repeated.
pub(super) async fn close_all(sessions: &mut Vec<Session>) {
    let table = ProcessTable::read().unwrap_or_default();
    let mut trees = Vec::new();
    for session in sessions.iter_mut() {
        // A pid that was reaped may be another process's by now.
        if let Ok(None) = session.child.try_status() {
            trees.extend(table.tree(session.pid()));
        }
        session.child.stdin = None;
    }
    // Unlike the sessions, the snapshot cannot be taken again once parents have gone.
    let trees = Trees(trees);
    for signal in [terminate, kill] {
        let deadline = Instant::now() + GRACE;
        for session in sessions.iter_mut() {
            session.wait(deadline).await;
        }
        trees.signal(signal);
    }
    for session in sessions.iter_mut() {
        session.wait(Instant::now() + GRACE).await;
    }
    sessions.clear();
}

/// Processes that are killed on drop.
struct Trees(Vec<ProcessInfo>);

impl Trees {
    fn signal(&self, signal: fn(u32)) {
        for process in &self.0 {
            if let Ok(Some(now)) = ProcessInfo::read(process.pid)
                && now.start_time == process.start_time
            {
                signal(process.pid);
            }
        }
    }
}

impl Drop for Trees {
    fn drop(&mut self) {
        self.signal(kill);
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn list_tools(script: &str) -> Result<Duration, String> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        let mut sessions = vec![Session::spawn(command).unwrap()];
        smol::block_on(async {
            let result = sessions[0].list_tools().await;
            close_all(&mut sessions).await;
            result
        })
    }

    #[test]
    fn banners_string_ids_and_endless_paging_are_coped_with() {
        let script = r#"echo Welcome; echo '[1]'; read _
            echo '{"id":"1","result":{"capabilities":{"tools":{}}}}'; read _
            for id in 2 3; do read _; echo '{"id":'$id',"result":{"nextCursor":"a"}}'; done"#;
        list_tools(script).unwrap();
    }

    #[test]
    fn failures_are_explained() {
        let error = list_tools(r"printf 'no \033key' >&2; exit 3").unwrap_err();
        assert!(
            error.contains("exit status: 3") && error.ends_with(r"no \u{1b}key"),
            "{error}"
        );
        let error = list_tools(r#"echo '{"id":1,"error":{"message":"too old"}}'"#).unwrap_err();
        assert_eq!(error, "the server refused `initialize`: too old");
    }
}
