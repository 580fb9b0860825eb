//! Reaches the daemon, and starts one if there is none.

use std::io::{self, BufRead, BufReader, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use mcpool_driver::process::{Recipe, detach, this_program};

use crate::control::{self, Envelope, Request, Response, VERSION};
use crate::home::Home;
use crate::platform::{Socket, System, lock};
use crate::{sandbox, settings};

/// Long enough for a daemon that is on its way out to finish its drain.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long another shim may take to start a daemon. One that is stopped would take for ever.
const TURN: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// What to do when no daemon is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfAbsent {
    Start,
    GiveUp,
}

/// Sends `request`, and returns the daemon's response with the socket, or `None` if there is no daemon.
pub fn ask(
    home: &Home,
    request: &Request,
    if_absent: IfAbsent,
) -> Result<Option<(Response, Socket)>> {
    let began = Instant::now();
    let mut pause = Duration::from_millis(1);
    while began.elapsed() < PATIENCE {
        match Socket::connect(home.path()) {
            Ok(mut socket) => match sandbox::check_peer(&socket) {
                // Its socket closes soon, and then another can start.
                Err(sandbox::Mismatch::Ended) => {}
                checked => {
                    checked?;
                    if let Some(response) = exchange(&mut socket, request)? {
                        return Ok(Some((response, socket)));
                    }
                }
            },
            Err(error) if is_absent(&error) => {
                match (lock::nudge_holder(home.path())?, if_absent) {
                    (true, _) => {}
                    (false, IfAbsent::GiveUp) => return Ok(None),
                    (false, IfAbsent::Start) => start(home, began)?,
                }
            }
            Err(error) => {
                return Err(error).context(format!(
                    "cannot connect to {}",
                    home.socket_file().display()
                ));
            }
        }
        sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    bail!(
        "the daemon has not answered for {} s; see `mcpool logs`",
        PATIENCE.as_secs()
    )
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
    )
}

/// `None` means that the daemon is going or has gone, and did nothing with the request.
pub fn exchange(socket: &mut Socket, request: &Request) -> Result<Option<Response>> {
    // A restart takes as long as its server does.
    let patience = (!matches!(request, Request::Restart { .. })).then_some(PATIENCE);
    socket.set_patience(patience)?;
    // A daemon that refuses may close before it has read everything, and has still said why.
    let _ = socket.write_all(&control::line(&Envelope {
        version: VERSION,
        request,
    }));
    // The daemon sends nothing more until it is sent more, so the buffer swallows nothing.
    let mut line = String::new();
    match BufReader::with_capacity(512, socket).read_line(&mut line) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            bail!(
                "the daemon has not answered for {} s; is it stopped?",
                PATIENCE.as_secs()
            )
        }
        _ if !line.ends_with('\n') => return Ok(None),
        _ => {}
    }
    let response = serde_json::from_str(&line);
    match response.context("the daemon is of another release; run `mcpool stop` with that one")? {
        Response::Leaving => Ok(None),
        Response::Refused(why) => bail!("the daemon refused: {why}"),
        response => Ok(Some(response)),
    }
}

/// Starts a daemon and waits until it listens. Shims that start together take turns here, so all
/// but the first find one.
fn start(home: &Home, waiting_since: Instant) -> Result<()> {
    home.create()?;
    let turn = lock::turn_file(home.path())?;
    // A turn only saves work: of two daemons, one finds the home taken and leaves.
    let must_wait = turn.try_lock().is_err() && waiting_since.elapsed() < TURN;
    if must_wait || lock::nudge_holder(home.path())? {
        return Ok(());
    }
    // Nothing else of this session's may outlive it in the daemon.
    let needed = System::HERE.daemon_variables().iter().copied();
    let kept = (settings::variables().chain(needed))
        .filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
    let recipe = Recipe {
        program: this_program().into(),
        args: vec!["daemon".into()],
        cwd: None,
        env: kept
            .chain([("MCPOOL_HOME".into(), home.path().into())])
            .collect(),
        umask: None,
    };
    // The daemon closes its stderr when it is ready, and before that writes only its last words.
    let (stderr, writer) = io::pipe()?;
    detach(&recipe, [None, None, Some(writer.into())]).context("cannot start the daemon")?;
    let last_words = io::read_to_string(stderr)?;
    if !last_words.is_empty() {
        bail!(
            "the daemon did not start: {}",
            last_words.trim().trim_start_matches("mcpool: ")
        );
    }
    Ok(())
}
