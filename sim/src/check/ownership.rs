//! A message reaches only its owner, once and unchanged.

use super::{Ledger, Progress, Verdict};
use crate::action::{Client, Millis, Process};
use crate::configs::HASTY_TIMEOUT;
use crate::fact::{Fact, Input};
use crate::line::{self, Id, Line, Tag};
use crate::session::Kind;

/// After this long, a cancelled call no longer counts when the owner of a notice is sought.
const CANCELLED_CALL_COUNTS_FOR: Millis = 300_000;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    /// The last id that each open process was given.
    last_ids: Vec<(Process, u64)>,
    /// Calls that the hub cancelled unasked in this step, which must fail in the same step.
    given_up: Vec<Tag>,
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::Spawn(process, ..) => self.last_ids.push((process, 0)),
            Fact::Close(process) => self.last_ids.retain(|(other, _)| *other != process),
            Fact::Input(_) => {
                for tag in self.given_up.drain(..) {
                    require!(
                        ledger.request(tag).progress != Progress::Open,
                        "{tag} was cancelled, though its client waits for it"
                    );
                }
            }
            Fact::DaemonDied => self.last_ids.clear(),
            Fact::ToServer(process, line) => return self.check_sent(ledger, process, line),
            Fact::Received(client, line) => return check_received(ledger, client, line),
            _ => {}
        }
        Ok(())
    }

    fn check_sent(&mut self, ledger: &Ledger, process: Process, line: &Line) -> Verdict {
        if let Some(id) = Id::read(line.id).filter(|_| !line.method.is_empty()) {
            for (_, last) in self
                .last_ids
                .iter_mut()
                .filter(|(other, _)| *other == process)
            {
                require!(
                    id.number > *last,
                    "p{process} was given id {} after id {last}",
                    id.number
                );
                *last = id.number;
            }
            if let Some(tag) = line.tag {
                let request = ledger.request(tag);
                require!(request.at_server.is_none(), "{tag} was sent a second time");
                let tool = if request.kind == Kind::CallWrite {
                    "write"
                } else {
                    "read"
                };
                let expected = match request.kind {
                    Kind::Listen => line::listen(id, tag),
                    _ => line::call(id, tool, tag, line.is_stateless),
                };
                require!(
                    line.text == expected,
                    "{tag} was changed on its way: {}",
                    line.text
                );
            }
        }
        let calls = &ledger.process(process).calls;
        if let Some(&(_, tag)) = line
            .cancels
            .and_then(|cancelled| calls.iter().find(|(id, _)| *id == cancelled.number))
        {
            let (request, owner) = (ledger.request(tag), ledger.client(tag.client));
            let has_left =
                !owner.is_at_hub || ledger.input == Input::CloseSession(owner.opening.session);
            let is_overdue =
                ledger.input == Input::Timer && ledger.now - request.sent_at >= HASTY_TIMEOUT;
            if !has_left && !is_overdue {
                self.given_up.push(tag);
            }
        }
        Ok(())
    }
}

fn check_received(ledger: &Ledger, client: Client, line: &Line) -> Verdict {
    let Some(tag) = line.tag else {
        let request = line.answers().filter(|_| line.code.is_none());
        let kind = request.map(|request| ledger.client(client).requests[request].kind);
        require!(
            !matches!(kind, Some(Kind::Call | Kind::CallWrite)),
            "c{client} got another request's result: {}",
            line.text
        );
        return Ok(());
    };
    let (request, id) = (ledger.request(tag), Id::of_request(tag.request));
    let expected = match line.method {
        "" => request
            .at_server
            .map(|(process, _)| line::result(id, tag, process)),
        "notifications/progress" => Some(line::progress(id, tag)),
        method if line.is_on_stream => Some(line::on_stream(
            method.trim_start_matches("notifications/"),
            id,
            tag,
        )),
        _ => {
            let is_waiting =
                request.progress == Progress::Open && ledger.client(tag.client).is_at_hub;
            if !is_waiting && ledger.now - request.sent_at >= CANCELLED_CALL_COUNTS_FOR {
                return Ok(());
            }
            None
        }
    };
    require!(
        tag.client == client,
        "c{client} got a message about {tag}: {}",
        line.text
    );
    require!(
        expected.is_none_or(|expected| expected == line.text),
        "a message about {tag} was changed on its way: {}",
        line.text
    );
    Ok(())
}
