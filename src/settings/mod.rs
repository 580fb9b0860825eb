//! The pool's settings: `config.toml` in its home, with `MCPOOL_*` variables on top.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use mcpool_core::{BudgetMode, BudgetPolicy, Transport, hub, pool};
use serde::Deserialize;
use serde::de::value::{Error as NameError, StrDeserializer};
use toml::de::{DeTable, DeValue};

use crate::home::Home;
use crate::terminal::printable;

const VERSION: u64 = 1;
const KILL_SWITCH: &str = "MCPOOL_DISABLE";

const YEAR_MS: u64 = 365 * 24 * 60 * 60 * 1000;

/// The settings that a daemon runs with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `drain_ms`: how long a server stays after its last session has left.
    pub drain_delay: Duration,
    /// `max_idle_ms`: how long sessions that come and go can keep a server from closing.
    pub max_idle: Duration,
    /// `start_timeout_ms`: how long a server may take to start.
    pub start_timeout: Duration,
    /// The transports whose connections are shared.
    pub transports: BTreeSet<Transport>,
    /// The limit on server names.
    pub budget: Option<u32>,
    /// What happens at the limit. It is `Enforce` only if there is one.
    pub budget_mode: BudgetMode,
    /// The size of the largest message.
    pub max_message_bytes: usize,
    /// How much is kept for a session that has stopped reading.
    pub max_backlog_bytes: usize,
    /// Whether a shim that may be in a sandbox uses the daemon all the same.
    pub allow_confined: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let hub = hub::Options::default();
        Self {
            drain_delay: hub.pool.drain_delay,
            max_idle: hub.pool.max_idle,
            start_timeout: Duration::from_secs(300),
            transports: hub.pool.pooled,
            budget: None,
            budget_mode: BudgetMode::Off,
            max_message_bytes: hub.max_message_bytes,
            max_backlog_bytes: hub.max_backlog_bytes,
            allow_confined: false,
        }
    }
}

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", printable(.place), printable(.problem))]
pub struct SettingsError {
    /// A variable, or a file and line.
    place: String,
    problem: String,
}

/// A value as the file or a variable gives it.
#[derive(Clone, Copy)]
enum Value<'a> {
    Toml(&'a DeValue<'a>),
    Text(&'a str),
}

/// Stores a value, or says what it must be.
type Setter = fn(&mut Settings, Value<'_>) -> Result<(), String>;

/// Each key, the variable that overrides it, and how it is stored.
const KEYS: &[(&str, Option<&str>, Setter)] = &[
    ("drain_ms", Some("MCPOOL_DRAIN_MS"), |settings, value| {
        value.millis(0..=YEAR_MS).map(|v| settings.drain_delay = v)
    }),
    (
        "max_idle_ms",
        Some("MCPOOL_MAX_IDLE_MS"),
        |settings, value| value.millis(0..=YEAR_MS).map(|v| settings.max_idle = v),
    ),
    ("start_timeout_ms", None, |settings, value| {
        value
            .millis(100..=300_000)
            .map(|v| settings.start_timeout = v)
    }),
    (
        "transports",
        Some("MCPOOL_TRANSPORTS"),
        |settings, value| value.transports().map(|v| settings.transports = v),
    ),
    ("budget", Some("MCPOOL_BUDGET"), |settings, value| {
        value
            .number(1..=u32::MAX.into())
            .map(|v| settings.budget = Some(v))
    }),
    (
        "budget_mode",
        Some("MCPOOL_BUDGET_MODE"),
        |settings, value| {
            settings.budget_mode = value.name().ok_or(r#""off", "warn" or "enforce""#)?;
            Ok(())
        },
    ),
    ("max_message_bytes", None, |settings, value| {
        value
            .number(1024..=1 << 30)
            .map(|v| settings.max_message_bytes = v)
    }),
    ("max_backlog_bytes", None, |settings, value| {
        value
            .number(1024..=1 << 36)
            .map(|v| settings.max_backlog_bytes = v)
    }),
    ("allow_confined", None, |settings, value| {
        value.switch().map(|v| settings.allow_confined = v)
    }),
];

impl Settings {
    /// The settings of a hub that serves other programs' sessions.
    pub fn hub_options(&self) -> hub::Options {
        let budget = BudgetPolicy::new(self.budget, Some(self.budget_mode));
        hub::Options {
            pool: pool::Options {
                pooled: self.transports.clone(),
                drain_delay: self.drain_delay,
                max_idle: self.max_idle,
                budget: budget.expect("loading checked the budget"),
                finish_abandoned_starts: true,
                ..pool::Options::default()
            },
            discover: false,
            park: true,
            back_off: true,
            max_message_bytes: self.max_message_bytes,
            max_backlog_bytes: self.max_backlog_bytes,
            ..hub::Options::default()
        }
    }

    /// Reads the file, which need not exist, and then the variables. An empty variable is unset.
    pub fn load(home: &Home) -> Result<Self, SettingsError> {
        Self::load_with(home, |_| None)
    }

    /// The same, where `flag` may give a value in place of a variable's.
    pub fn load_with(
        home: &Home,
        flag: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SettingsError> {
        let path = home.config_file();
        let file = path.display().to_string();
        let text = match std::fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return Err(problem_at(
                    file,
                    "this is not UTF-8; save it in that encoding",
                ));
            }
            Err(error) => return Err(problem_at(file, format!("cannot be read: {error}"))),
        };
        Self::parse(&file, &text, |name| {
            flag(name)
                .map(OsString::from)
                .or_else(|| std::env::var_os(name))
        })
    }

    fn parse(
        file: &str,
        text: &str,
        variable: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, SettingsError> {
        let line = |span: Range<usize>| {
            let breaks = text.bytes().take(span.start).filter(|&byte| byte == b'\n');
            format!("{file}, line {}", breaks.count() + 1)
        };
        let table = DeTable::parse(text).map_err(|error| {
            let problem = format!("this is not valid TOML: {}", error.message());
            problem_at(error.span().map_or(file.into(), line), problem)
        })?;
        let mut table = table.into_inner();

        // First, since a later version may have keys that this one does not know.
        if let Some(version) = table.remove("version") {
            let problem = match Value::Toml(version.get_ref()).number(1..=u64::MAX) {
                Ok(VERSION) => None,
                Ok(later) => Some(format!(
                    "version {later} is newer than this mcpool reads ({VERSION}); upgrade mcpool"
                )),
                Err(_) => Some(format!("`version` must be {VERSION}")),
            };
            if let Some(problem) = problem {
                return Err(problem_at(line(version.span()), problem));
            }
        }

        let mut settings = Self::default();
        let mut mode_place = None;
        let mut set = |key: &str, value: Value<'_>, place: String| {
            let Some((.., store)) = KEYS.iter().find(|(known, ..)| *known == key) else {
                let known: Vec<_> = KEYS.iter().map(|(known, ..)| *known).collect();
                let problem = format!("unknown key `{key}`; the keys are {}", known.join(", "));
                return Err(problem_at(place, problem));
            };
            if key == "budget_mode" {
                mode_place = Some(place.clone());
            }
            store(&mut settings, value).map_err(|wanted| bad_value(place, key, value, &wanted))
        };
        for (key, value) in &table {
            set(
                key.get_ref(),
                Value::Toml(value.get_ref()),
                line(key.span()),
            )?;
        }
        for (key, name, _) in KEYS {
            if let Some(name) = name
                && let Some(text) = text_of(variable(name))
            {
                set(key, Value::Text(&text), (*name).into())?;
            }
        }

        match (mode_place, settings.budget) {
            (None, Some(_)) => settings.budget_mode = BudgetMode::Warn,
            (Some(place), None) if settings.budget_mode == BudgetMode::Enforce => {
                let problem = "\"enforce\" needs a limit; set `budget` or MCPOOL_BUDGET";
                return Err(problem_at(place, problem));
            }
            _ => {}
        }
        Ok(settings)
    }
}

/// Whether the kill switch, `MCPOOL_DISABLE`, is on.
pub fn disabled() -> Result<bool, SettingsError> {
    let Some(text) = text_of(std::env::var_os(KILL_SWITCH)) else {
        return Ok(false);
    };
    let value = Value::Text(&text);
    value
        .switch()
        .map_err(|wanted| bad_value(KILL_SWITCH.into(), KILL_SWITCH, value, &wanted))
}

/// The variables that change a setting, the kill switch included.
pub fn variables() -> impl Iterator<Item = &'static str> {
    KEYS.iter()
        .filter_map(|(_, name, _)| *name)
        .chain([KILL_SWITCH])
}

fn text_of(variable: Option<OsString>) -> Option<String> {
    Some(variable?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

fn problem_at(place: String, problem: impl Into<String>) -> SettingsError {
    SettingsError {
        place,
        problem: problem.into(),
    }
}

fn bad_value(place: String, key: &str, value: Value<'_>, wanted: &str) -> SettingsError {
    match value {
        Value::Toml(_) => problem_at(place, format!("`{key}` must be {wanted}")),
        Value::Text(text) => problem_at(place, format!("must be {wanted}, not {text:?}")),
    }
}

impl Value<'_> {
    fn number<T: TryFrom<u64>>(self, range: RangeInclusive<u64>) -> Result<T, String> {
        let number = match self {
            Self::Toml(DeValue::Integer(n)) => u64::from_str_radix(n.as_str(), n.radix()).ok(),
            Self::Toml(_) => None,
            Self::Text(text) => text.parse().ok(),
        };
        (number.filter(|number| range.contains(number)))
            .and_then(|number| number.try_into().ok())
            .ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
    }

    fn millis(self, range: RangeInclusive<u64>) -> Result<Duration, String> {
        let millis = self
            .number(range)
            .map_err(|wanted| wanted + " (milliseconds)");
        millis.map(Duration::from_millis)
    }

    fn switch(self) -> Result<bool, String> {
        match self {
            Self::Toml(value) => value.as_bool().ok_or_else(|| "true or false".into()),
            Self::Text(text) => match text.to_ascii_lowercase().as_str() {
                "1" | "true" | "yes" | "on" => Ok(true),
                "0" | "false" | "no" | "off" => Ok(false),
                _ => Err("1 or 0".into()),
            },
        }
    }

    /// One of an enum's variants, by its name in lowercase.
    fn name<T: for<'de> Deserialize<'de>>(self) -> Option<T> {
        let text = match self {
            Self::Toml(value) => value.as_str()?,
            Self::Text(text) => text,
        };
        T::deserialize(StrDeserializer::<NameError>::new(
            &text.trim().to_lowercase(),
        ))
        .ok()
    }

    fn transports(self) -> Result<BTreeSet<Transport>, String> {
        let poolable = |item: Value<'_>| item.name().filter(|kind| *kind != Transport::Sdk);
        let transports = match self {
            Self::Toml(DeValue::Array(items)) => items
                .iter()
                .map(|item| poolable(Value::Toml(item.get_ref())))
                .collect(),
            Self::Toml(_) => None,
            Self::Text(text) => text.split(',').map(Value::Text).map(poolable).collect(),
        };
        transports.ok_or_else(|| r#"a list of "stdio", "websocket", "http" and "sse""#.into())
    }
}
