//! Decides what becomes of each entry of a file.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::edit::{self, Args, Edit};
use super::records::Records;
use crate::cli::Run;
use crate::clients::reader::{Node, Written, outline};
use crate::clients::{Source, wrapped};
use crate::sharing::{self, Surroundings};

pub(super) enum Goal<'a> {
    Install {
        /// The absolute path of `mcpool`.
        program: &'a str,
        /// The servers that the user chose to share.
        share: &'a [String],
    },
    Uninstall,
}

/// A file as it is, and what is to become of it.
pub(super) struct Plan {
    pub source: Source,
    pub text: String,
    pub edited: String,
    pub steps: Vec<Step>,
}

/// One entry.
#[derive(PartialEq)]
pub(super) struct Step {
    pub keys: Vec<String>,
    pub name: String,
    pub project: Option<String>,
    pub words: Vec<String>,
    pub args: Args,
    pub action: Action,
}

#[derive(PartialEq)]
pub(super) enum Action {
    /// The entry is as it should be.
    Nothing,
    /// It stays as it is, for this reason.
    Leave(String),
    Change(Edit, Outcome),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Shared,
    HoldsState,
    Unknown,
    Moved,
    Restored,
}

pub(super) struct Planner<'a> {
    pub goal: Goal<'a>,
    pub surroundings: &'a Surroundings,
}

impl Plan {
    /// The steps that change the file.
    pub(super) fn changes(&self) -> impl Iterator<Item = (&Step, &Edit)> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Change(edit, _) => Some((step, edit)),
            _ => None,
        })
    }
}

impl Planner<'_> {
    pub(super) fn plan(&self, source: &Source, text: String, records: &Records) -> Result<Plan> {
        let located = |fault| source.error(&text, fault);
        let root = Node::parse(&text, source.format()).map_err(located)?;
        let entries = outline(&root, source.client.dialect()).map_err(located)?;
        let step = |entry| self.step(source, &text, entry, records);
        let mut plan = Plan {
            source: source.clone(),
            steps: entries.iter().map(step).collect(),
            edited: String::new(),
            text,
        };
        let edits = plan
            .changes()
            .map(|(step, edit)| (step.keys.clone(), edit.clone()));
        plan.edited = edit::apply(source, &plan.text, &edits.collect()).ok_or_else(|| {
            let path = source.path.display();
            anyhow!("{path} cannot be edited safely as it is laid out; give each server `args`")
        })?;
        Ok(plan)
    }

    fn step(&self, source: &Source, text: &str, entry: &Written<'_>, records: &Records) -> Step {
        let mut step = Step {
            keys: entry.keys.clone(),
            name: entry.name().into(),
            project: entry.project.map(Into::into),
            words: Vec::new(),
            args: Args::List,
            action: Action::Nothing,
        };
        let installing = matches!(self.goal, Goal::Install { .. });
        match entry.command_line() {
            Ok(Some(line)) => {
                (step.words, step.args) = (line.words(), Args::of(&line));
                let record = records.get(&source.path, &entry.keys);
                step.action = self.action(entry, &step.words, record);
            }
            Ok(None) if installing => step.action = Action::Leave("it is remote".into()),
            Err(fault) if installing => {
                step.action = Action::Leave(source.error(text, fault).within_file());
            }
            _ => {}
        }
        step
    }

    fn action(&self, entry: &Written<'_>, words: &[String], record: Option<Args>) -> Action {
        let leave = |why: &str| Action::Leave(why.into());
        let run = match (wrapped(words), &self.goal) {
            (None, Goal::Uninstall) => return Action::Nothing,
            (None, Goal::Install { program, share }) => {
                return self.wrap(entry, words, program, share);
            }
            (Some(Err(_)), _) => return leave("its `mcpool run` line is wrong"),
            (Some(Ok(run)), _) => run,
        };
        // An entry that was renamed or copied has no record, and is known by its form.
        let front = &words[..words.len() - run.command.len()];
        let options: Vec<_> = front.iter().skip(2).map(String::as_str).collect();
        let has_our_form = Path::new(&words[0]).is_absolute()
            && matches!(
                options[..],
                ["--name", _, "--"] | ["--name", _, "--scope", "session" | "project", "--"]
            );
        if run.command.is_empty() || (record.is_none() && !has_our_form) {
            return leave("you put `mcpool run` there yourself");
        }
        match self.goal {
            Goal::Uninstall if restricts(&run) => {
                leave("without `mcpool run` the tools or variables that it hides would be exposed")
            }
            Goal::Uninstall => {
                let edit = Edit::Unwrap(front.len(), record.unwrap_or_default());
                Action::Change(edit, Outcome::Restored)
            }
            Goal::Install { program, share } => update(
                front,
                program,
                share.iter().any(|name| name == entry.name()),
            ),
        }
    }

    fn wrap(&self, entry: &Written<'_>, words: &[String], pool: &str, share: &[String]) -> Action {
        if let Some(fault) = entry.confinement() {
            return Action::Leave(fault.message);
        }
        if !survives_the_move(&words[0]) {
            let why = "make `command` the program's full path alone, with its arguments in `args`";
            return Action::Leave(why.into());
        }
        let command: Vec<OsString> = words.iter().map(Into::into).collect();
        let chosen = share.iter().any(|name| name == entry.name());
        let (scope, outcome) = match sharing::identify(&command, self.surroundings).shareable {
            Some(true) => (None, Outcome::Shared),
            _ if chosen => (Some("project"), Outcome::Shared),
            Some(false) => (Some("session"), Outcome::HoldsState),
            None => (Some("session"), Outcome::Unknown),
        };
        let name = Some(entry.name()).filter(|name| survives_as_argument(name));
        let mut front = vec![pool, "run"];
        front.extend(name.into_iter().flat_map(|name| ["--name", name]));
        front.extend(scope.into_iter().flat_map(|scope| ["--scope", scope]));
        front.push("--");
        Action::Change(
            Edit::Wrap(front.into_iter().map(Into::into).collect()),
            outcome,
        )
    }
}

/// Brings a wrapped entry up to date, and keeps any option that the user has added.
fn update(front: &[String], program: &str, share: bool) -> Action {
    let (mut changes, mut outcome) = (Vec::new(), Outcome::Moved);
    if front[0] != program {
        changes.push((0, program.into()));
    }
    let private = front
        .windows(2)
        .position(|pair| pair == ["--scope", "session"]);
    if let Some(at) = private.filter(|_| share) {
        changes.push((at + 1, "project".into()));
        outcome = Outcome::Shared;
    }
    match changes.is_empty() {
        true => Action::Nothing,
        false => Action::Change(Edit::Replace(changes), outcome),
    }
}

fn restricts(run: &Run) -> bool {
    run.include_tools.is_some() || !run.exclude_tools.is_empty() || !run.drop_env.is_empty()
}

/// Whether `program` means the same in `args`. Some clients split or expand it only in `command`.
pub fn survives_the_move(program: &str) -> bool {
    !program.starts_with('~')
        && (!program.contains(char::is_whitespace) || Path::new(program).is_file())
}

/// Whether `--name` takes it, and no client would expand it.
fn survives_as_argument(name: &str) -> bool {
    sharing::valid_name(name).is_ok()
        && !name.starts_with(['-', '~'])
        && !name.contains(['$', '{', '%'])
}
