//! The runtime adapters, which skip reads that would fail and must miss nothing by it.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use smol::future::{poll_once, zip};

use super::support::{Setup, shell};

pub async fn an_end_behind_a_short_read_is_seen(setup: &Setup) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"last").unwrap();
    drop(writer);
    let pipe = setup.adopt(reader);

    let (reader, mut writer) = UnixStream::pair().unwrap();
    writer.write_all(b"last").unwrap();
    writer.shutdown(std::net::Shutdown::Write).unwrap();
    for stream in [pipe, setup.adopt(reader)] {
        assert_eq!(stream.rest().await, "last");
        assert_eq!(stream.rest().await, "");
    }
}

pub async fn no_wake_up_is_lost(setup: &Setup) {
    let (_child, stdin, stdout) = setup.spawn(&shell("exec cat")).await;
    let mut buffer = [0; 64];
    for round in 0..3000_u32 {
        stdin.write(&round.to_le_bytes()).await.unwrap();
        let count = stdout.read(&mut buffer).await;
        assert_eq!(buffer[..count], round.to_le_bytes());
    }
}

pub async fn both_directions_fill_at_once(setup: &Setup) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let echo = std::thread::spawn(move || std::io::copy(&mut &theirs, &mut &theirs).unwrap());
    let stream = setup.adopt(ours);
    let sent: Vec<_> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
    let receive = async {
        let (mut received, mut count) = (vec![0; sent.len()], 0);
        while count < sent.len() {
            count += stream.read(&mut received[count..]).await;
        }
        received
    };
    let (written, received) = zip(stream.write(&sent), receive).await;
    written.unwrap();
    assert!(received == sent);
    drop(stream);
    assert_eq!(echo.join().unwrap(), 4_000_000);
}

pub async fn a_blocked_write_fails_when_the_reader_leaves(setup: &Setup) {
    let (reader, writer) = std::io::pipe().unwrap();
    let (writer, bytes) = (setup.adopt(writer), vec![0; 4_000_000]);
    let mut write = Box::pin(writer.write(&bytes));
    assert!(poll_once(&mut write).await.is_none());
    drop(reader);
    assert_eq!(write.await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

pub async fn tasks_and_timers_run(setup: &Setup) {
    let (sender, receiver) = smol::channel::bounded(1);
    let deadline = setup.runtime.now() + Duration::from_millis(20);
    let sleep = setup.runtime.sleep_until(deadline);
    setup.runtime.spawn(Box::pin(async move {
        sleep.await;
        sender.send(()).await.unwrap();
    }));
    receiver.recv().await.unwrap();
    assert!(setup.runtime.now() >= deadline);
}
