//! The text form of a run, which a person can read and write.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use strum::VariantArray;

use crate::action::{Action, Client, Config, Millis, Opening, Root, Scope, View};
use crate::setup::{Setting, Setup, Switch};

const VERSION_LINE: &str = "mcpool-sim 1";
/// Keeps virtual time far from overflow.
const LONGEST_DURATION: Duration = Duration::from_secs(24 * 3600);
const LARGEST_COUNT: u64 = 1000;

/// A setup, and the steps to take in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Script {
    /// The settings.
    pub setup: Setup,
    /// The steps.
    pub actions: Vec<Action>,
}

/// A line that is not part of a script.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct ParseError {
    /// Its number, from 1.
    pub line: usize,
    /// What is wrong, and what would be right.
    pub problem: String,
}

impl Script {
    /// Reads a script. Printing the result and reading that gives the same script.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let uncommented = text
            .lines()
            .map(|line| line.split('#').next().unwrap_or(line));
        let words = uncommented.map(|line| line.split_whitespace().collect::<Vec<_>>());
        let mut lines = (1..).zip(words).filter(|(_, words)| !words.is_empty());
        let (line, first) = lines.next().unwrap_or((1, Vec::new()));
        if first.join(" ") != VERSION_LINE {
            let problem = format!("a script of this version begins with {VERSION_LINE:?}");
            return Err(ParseError { line, problem });
        }
        let mut script = Self::default();
        for (line, words) in lines {
            script
                .add(&words)
                .map_err(|problem| ParseError { line, problem })?;
        }
        Ok(script)
    }

    fn add(&mut self, words: &[&str]) -> Result<(), String> {
        match words {
            ["set", ..] if !self.actions.is_empty() => {
                return Err("settings must come before the first step".into());
            }
            ["set", switch] => self.setup = self.setup.turn(word(switch)?, true),
            ["set", setting, value @ ..] => {
                let setting: Setting = word(setting)?;
                let value = match setting.is_duration() {
                    true => millis(value)?,
                    false => number(&value.join(" "), LARGEST_COUNT)?,
                };
                self.setup = self.setup.set(setting, value);
            }
            _ => self.actions.push(action(words)?),
        }
        Ok(())
    }
}

fn action(words: &[&str]) -> Result<Action, String> {
    let label = |text: &str| number(&text[1..], u8::MAX);
    let pick = |rest: &[&str]| match rest {
        [] => Ok(0),
        _ => number(&rest.join(" "), u8::MAX),
    };
    Ok(match *words {
        ["wait", ref time @ ..] => Action::Wait(millis(time)?),
        ["jump", ref time @ ..] => Action::Jump(millis(time)?),
        ["restart", server] => Action::Restart(word(server)?, None),
        ["restart", server, index] => {
            Action::Restart(word(server)?, Some(number(index, u32::MAX)?))
        }
        ["disable", server] => Action::Disable(word(server)?),
        [session, "close"] if is_label(session, 's') => Action::Close(label(session)?),
        [client, "open", server, ref rest @ ..] if is_label(client, 'c') => {
            let client = label(client)?;
            Action::Open(client, opening(client, server, rest)?)
        }
        [client, verb, ref rest @ ..] if is_label(client, 'c') => {
            Action::Client(label(client)?, word(verb)?, pick(rest)?)
        }
        [process, verb, ref rest @ ..] if is_label(process, 'p') => {
            Action::Process(number(&process[1..], u32::MAX)?, word(verb)?, pick(rest)?)
        }
        [verb] => Action::World(word(verb)?),
        _ => {
            let text = words.join(" ");
            return Err(format!(
                "{text:?} is no step. Write one like \"c1 open a\", \"p1 start\" or \"wait 5s\""
            ));
        }
    })
}

fn opening(client: Client, server: &str, words: &[&str]) -> Result<Opening, String> {
    let mut opening = Opening {
        session: client,
        server: word(server)?,
        ..Opening::default()
    };
    for text in words {
        if let Ok(config) = text.parse() {
            opening.config = config;
        } else if let Ok(scope) = text.parse() {
            opening.scope = scope;
        } else if let Ok(view) = text.parse() {
            opening.view = view;
        } else if let Ok(root) = text.parse() {
            opening.roots = Some(root);
        } else if is_label(text, 's') {
            opening.session = number(&text[1..], u8::MAX)?;
        } else {
            let known = [
                all::<Config>(),
                all::<Scope>(),
                all::<View>(),
                all::<Root>(),
            ]
            .join(", ");
            return Err(format!(
                "{text:?} is neither a session such as s1, nor one of {known}"
            ));
        }
    }
    Ok(opening)
}

fn is_label(text: &str, letter: char) -> bool {
    text.strip_prefix(letter)
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn all<T: VariantArray + Display>() -> String {
    T::VARIANTS
        .iter()
        .map(T::to_string)
        .collect::<Vec<_>>()
        .join(", ")
}

fn word<T: FromStr + VariantArray + Display>(text: &str) -> Result<T, String> {
    text.parse()
        .map_err(|_| format!("{text:?} is not one of {}", all::<T>()))
}

fn number<T: FromStr + PartialOrd + Display>(text: &str, most: T) -> Result<T, String> {
    let number = text.parse().ok().filter(|number| *number <= most);
    number.ok_or_else(|| format!("{text:?} is not a number from 0 to {most}"))
}

fn millis(words: &[&str]) -> Result<Millis, String> {
    let text = words.join(" ");
    let time = humantime::parse_duration(&text)
        .ok()
        .filter(|time| *time <= LONGEST_DURATION);
    time.map(|time| time.as_millis() as Millis)
        .ok_or_else(|| format!("{text:?} is not a duration of up to a day, such as 500ms or 30s"))
}

fn shown(time: Millis) -> impl Display {
    humantime::format_duration(Duration::from_millis(time))
}

impl Display for Script {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{VERSION_LINE}")?;
        for switch in Switch::VARIANTS
            .iter()
            .filter(|switch| self.setup.has(**switch))
        {
            writeln!(out, "set {switch}")?;
        }
        for &setting in Setting::VARIANTS {
            match self.setup.get(setting) {
                value if value == Setup::default().get(setting) => {}
                value if setting.is_duration() => writeln!(out, "set {setting} {}", shown(value))?,
                value => writeln!(out, "set {setting} {value}")?,
            }
        }
        self.actions
            .iter()
            .try_for_each(|action| writeln!(out, "{action}"))
    }
}

impl Display for Action {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Open(client, opening) => {
                let Opening {
                    session,
                    server,
                    config,
                    scope,
                    view,
                    roots,
                } = opening;
                write!(out, "c{client} open {server}")?;
                let words = [
                    (session != client).then(|| format!("s{session}")),
                    (config != Config::default()).then(|| config.to_string()),
                    (scope != Scope::default()).then(|| scope.to_string()),
                    (view != View::default()).then(|| view.to_string()),
                    roots.map(|root| root.to_string()),
                ];
                words
                    .iter()
                    .flatten()
                    .try_for_each(|word| write!(out, " {word}"))
            }
            Self::Client(client, verb, 0) => write!(out, "c{client} {verb}"),
            Self::Client(client, verb, pick) => write!(out, "c{client} {verb} {pick}"),
            Self::Process(process, verb, 0) => write!(out, "p{process} {verb}"),
            Self::Process(process, verb, pick) => write!(out, "p{process} {verb} {pick}"),
            Self::Close(session) => write!(out, "s{session} close"),
            Self::Restart(server, None) => write!(out, "restart {server}"),
            Self::Restart(server, Some(index)) => write!(out, "restart {server} {index}"),
            Self::Disable(server) => write!(out, "disable {server}"),
            Self::Wait(time) => write!(out, "wait {}", shown(time)),
            Self::Jump(time) => write!(out, "jump {}", shown(time)),
            Self::World(verb) => write!(out, "{verb}"),
        }
    }
}
