//! Crashes, and what is left after them.

use crate::session::Session;
use crate::system::Process;
use crate::world::World;

/// The code of the error for a call that was interrupted.
const INTERRUPTED: i64 = -31001;

fn costs_one_error(victim: fn(&World, &mut Session) -> Process) {
    let world = World::new();
    let mut sessions = [(); 2].map(|()| Session::open(&mut world.shim(&[])));
    let (before, victim) = (sessions[0].server(), victim(&world, &mut sessions[0]));
    let calls = sessions.each_mut().map(Session::hold);
    victim.kill();
    for (session, id) in sessions.iter().zip(calls) {
        assert_eq!(session.reply(id)["error"]["code"], INTERRUPTED);
    }
    // A second error would come before these replies.
    let [first, second] = sessions.each_mut().map(Session::server);
    assert_eq!(first, second);
    assert_ne!(first, before);
}

pub fn a_killed_server_costs_one_error() {
    costs_one_error(|_, session| session.server());
}

pub fn a_killed_daemon_costs_one_error() {
    costs_one_error(|world, _| world.daemon());
}

/// A session of a server behind a script, with the daemon, the server and the server's child.
fn family(world: &World) -> (Session, [Process; 3]) {
    let mut session = Session::open(&mut world.mcpool(&["run", "--", "specimen"]));
    let child = Process::of(&session.call("spawn")["pid"]);
    let processes = [world.daemon(), session.server(), child];
    assert!(processes.iter().all(|process| process.is_running()));
    (session, processes)
}

pub fn stop_leaves_nothing() {
    let world = World::new();
    let (mut session, processes) = family(&world);
    world.output(&["stop"]);
    assert_eq!(processes.map(Process::is_running), [false; 3]);
    session.call("echo");
}

pub fn a_killed_daemon_leaves_nothing() {
    let world = World::new();
    let (_session, processes) = family(&world);
    processes[0].kill();
    processes.into_iter().for_each(Process::await_end);
}

pub fn killed_shims_leave_nothing() {
    let world = World::new();
    let (session, processes) = family(&world);
    drop(session);
    processes.into_iter().for_each(Process::await_end);
}
