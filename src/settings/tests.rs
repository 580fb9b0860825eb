use super::*;

fn parse(text: &str, variables: &[(&str, &str)]) -> Result<Settings, String> {
    let variable = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.into());
    Settings::parse("config.toml", text, variable).map_err(|error| error.to_string())
}

#[test]
fn every_key_is_read_however_the_file_was_saved() {
    let text = "version = 1\ndrain_ms = 1_000\nmax_idle_ms = 2\nstart_timeout_ms = 300\n\
                transports = ['http']\nbudget = 4\nbudget_mode = 'enforce'\n\
                max_message_bytes = 5000\nmax_backlog_bytes = 6000\nallow_confined = true\n";
    let expected = Settings {
        drain_delay: Duration::from_secs(1),
        max_idle: Duration::from_millis(2),
        start_timeout: Duration::from_millis(300),
        transports: [Transport::Http].into(),
        budget: Some(4),
        budget_mode: BudgetMode::Enforce,
        max_message_bytes: 5000,
        max_backlog_bytes: 6000,
        allow_confined: true,
    };
    for text in [
        text.into(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        assert_eq!(parse(&text, &[]).unwrap(), expected);
    }
    assert_eq!(parse("", &[]).unwrap(), Settings::default());
}

#[test]
fn variables_override_the_file() {
    let variables = [
        ("MCPOOL_DRAIN_MS", "0"),
        ("MCPOOL_MAX_IDLE_MS", ""),
        ("MCPOOL_TRANSPORTS", "stdio, SSE"),
        ("MCPOOL_BUDGET", "3"),
    ];
    let settings = parse("drain_ms = 5\nmax_idle_ms = 7", &variables).unwrap();
    assert_eq!(settings.drain_delay, Duration::ZERO);
    assert_eq!(settings.max_idle, Duration::from_millis(7));
    assert_eq!(
        settings.transports,
        [Transport::Stdio, Transport::Sse].into()
    );
    assert_eq!(
        (settings.budget, settings.budget_mode),
        (Some(3), BudgetMode::Warn)
    );
    assert!(parse("budget_mode = 'enforce'", &variables).is_ok());
}

#[test]
fn errors_name_the_place_and_the_cause() {
    for (text, expected) in [
        ("\ndrain = 1", "line 2: unknown key `drain`"),
        ("drain_ms = -1", "line 1: `drain_ms` must be"),
        ("drain_ms = '30s'", "(milliseconds)"),
        ("start_timeout_ms = 99", "from 100 to 300000"),
        ("max_message_bytes = 1073741825", "to 1073741824"),
        ("transports = ['sdk']", "`transports` must be"),
        (
            "budget_mode = 'enforce'",
            "line 1: \"enforce\" needs a limit",
        ),
        ("added = 1\nversion = 2", "line 2: version 2 is newer"),
        ("\n\nbudget 3", "line 3: this is not valid TOML"),
        ("\"\\u001b\" = 1", r"`\u{1b}`"),
    ] {
        let error = parse(text, &[]).unwrap_err();
        assert!(
            error.starts_with("config.toml, ") && error.contains(expected),
            "{error}"
        );
    }
    for name in KEYS.iter().filter_map(|(_, name, _)| *name) {
        let error = parse("", &[(name, "soon")]).unwrap_err();
        assert!(
            error.starts_with(name) && error.ends_with("not \"soon\""),
            "{error}"
        );
    }
}

#[test]
fn the_kill_switch_takes_no_guess() {
    let read = |text| Value::Text(text).switch().ok();
    assert_eq!(
        ["1", "TRUE", "0", "2"].map(read),
        [Some(true), Some(true), Some(false), None]
    );
}
