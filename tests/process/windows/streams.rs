//! Pipes that are served by threads.

use std::io::{self, ErrorKind, Read, Write};

use mcpool_driver::io::on_threads;
use smol::channel::{Sender, bounded};
use smol::future::{poll_once, zip};

use super::roles::role;
use crate::support::{Setup, Wire};

pub fn reading(reader: impl Read + Send + 'static) -> Wire {
    Wire(on_threads(Some(Box::new(reader)), None).unwrap())
}

fn writing(writer: impl Write + Send + 'static) -> Wire {
    Wire(on_threads(None, Some(Box::new(writer))).unwrap())
}

pub async fn no_wake_up_is_lost(setup: &Setup) {
    let (_child, stdin, stdout) = setup.spawn(&role("echo")).await;
    for round in 0..1000 {
        stdin.write(format!("{round}\n").as_bytes()).await.unwrap();
        assert_eq!(stdout.line().await, round.to_string());
    }
}

pub async fn both_directions_fill_at_once(setup: &Setup) {
    let (_child, stdin, stdout) = setup.spawn(&role("echo")).await;
    let sent: String = (0..400_000).map(|number| format!("{number} ")).collect();
    let send = async {
        stdin.write(sent.as_bytes()).await.unwrap();
        drop(stdin);
    };
    assert!(zip(send, stdout.rest()).await.1 == sent);
}

pub async fn a_blocked_write_fails_when_the_reader_leaves(_: &Setup) {
    let (reader, writer) = io::pipe().unwrap();
    let (writer, bytes) = (writing(writer), vec![0; 4_000_000]);
    let mut write = Box::pin(writer.write(&bytes));
    assert!(poll_once(&mut write).await.is_none());
    drop(reader);
    assert_eq!(write.await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

pub async fn what_was_written_outlasts_the_drop(_: &Setup) {
    let (reader, writer) = io::pipe().unwrap();
    // More than the pipe holds.
    let text = "x".repeat(50_000);
    writing(writer).write(text.as_bytes()).await.unwrap();
    assert!(reading(reader).rest().await == text);
}

/// Sends a message before each call, and closes the channel when it is dropped.
struct Observed<T>(T, Sender<()>);

impl<T: Read> Read for Observed<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let _ = self.1.try_send(());
        self.0.read(buffer)
    }
}

impl<T: Write> Write for Observed<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = self.1.try_send(());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub async fn a_drop_releases_blocked_threads(_: &Setup) {
    let ((reader, _silent), (_deaf, writer)) = (io::pipe().unwrap(), io::pipe().unwrap());
    let (calls, called) = bounded(2);
    let (reader, writer) = (Observed(reader, calls.clone()), Observed(writer, calls));
    let stream = Wire(on_threads(Some(Box::new(reader)), Some(Box::new(writer))).unwrap());
    stream.write(&[0; 50_000]).await.unwrap();
    for _ in 0..2 {
        called.recv().await.unwrap();
    }
    drop(stream);
    assert!(called.recv().await.is_err());
}
