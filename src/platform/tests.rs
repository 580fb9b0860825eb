use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use super::*;

#[test]
fn the_socket_is_private_and_works_at_any_depth() {
    let scratch = tempfile::tempdir().unwrap();
    for name in ["short".to_owned(), "long".repeat(30)] {
        let home = scratch.path().join(name);
        let absent = Socket::connect(&home).err().unwrap();
        assert_eq!(absent.kind(), ErrorKind::NotFound);
        assert!(!home.exists());
        mcpool_driver::create_private_folder(&home).unwrap();
        let _lock = lock::take(&home).unwrap().unwrap();
        drop(Listener::bind(&home).unwrap());
        let mut listener = Listener::bind(&home).unwrap();
        let client = Socket::connect(&home).unwrap();
        let server = smol::block_on(listener.accept()).unwrap();
        for end in [client, server].iter() {
            rights::check_peer(end, true).unwrap();
            assert_eq!(end.peer_pid(), Some(std::process::id()));
        }
        assert!(files::is_private(&home).unwrap());
        assert!(files::is_private(&home.join(Listener::FILE)).unwrap());
        assert!(files::exposure(&home).unwrap().is_none());
    }
}

#[test]
fn a_stray_file_in_the_sockets_place_is_no_daemon() {
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path();
    let _lock = lock::take(home).unwrap().unwrap();
    std::fs::write(home.join(Listener::FILE), "").unwrap();
    let refused = Socket::connect(home).err().unwrap();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
    let _listener = Listener::bind(home).unwrap();
    Socket::connect(home).unwrap();
}

#[test]
fn a_read_runs_out_of_patience_and_last_words_arrive() {
    let (mut ours, mut theirs) = Socket::pair().unwrap();
    ours.set_patience(Some(Duration::from_millis(1))).unwrap();
    assert_eq!(
        ours.read(&mut [0]).unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
    assert!(!ours.is_hung_up());
    theirs.write_all(b"goodbye").unwrap();
    drop(theirs);
    ours.set_patience(None).unwrap();
    assert_eq!(io::read_to_string(&mut ours).unwrap(), "goodbye");
    assert!(ours.is_hung_up());
}

#[test]
fn a_file_keeps_its_identity_when_it_is_moved_while_open() {
    let scratch = tempfile::tempdir().unwrap();
    let [first, second] = ["first", "second"].map(|name| scratch.path().join(name));
    let moved = files::create_private(&first).unwrap();
    drop(files::create_private(&second).unwrap());
    let id = files::facts(&moved).unwrap().id;
    assert_ne!(files::facts_at(&second).unwrap().id, id);
    files::replace(&first, &second).unwrap();
    assert_eq!(files::facts_at(&second).unwrap().id, id);
    assert!(files::is_private(&second).unwrap() && !first.exists());
}
