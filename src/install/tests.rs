//! Install and uninstall over generated files, in every layout that a client or a person writes.

use proptest::prelude::*;
use proptest::sample::select;

use super::edit::Edit;
use super::plan::{Goal, Plan, Planner};
use super::records::Records;
use crate::clients::{Client, Source};
use crate::home::Home;
use crate::sharing::Surroundings;

const POOL: &str = "/opt/my \"tools\"/mcpool";

/// A server, and a stream of numbers that decides how it is laid out.
#[derive(Clone, Debug)]
struct Server {
    name: String,
    words: Vec<String>,
    style: Style,
}

#[derive(Clone, Debug)]
struct Style(Vec<usize>);

impl Style {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.0.rotate_left(1);
        choices[self.0[0] % choices.len()]
    }

    fn json_gap(&mut self) -> &'static str {
        self.pick(&[
            "",
            "",
            " ",
            "\n  ",
            "\n\t",
            " /* \"a\", ] */ ",
            " // é, }\n",
        ])
    }

    fn json_list(&mut self, items: &[String]) -> String {
        let mut text = String::from(self.json_gap());
        for (at, item) in items.iter().enumerate() {
            let comma = if at + 1 < items.len() {
                ","
            } else {
                self.pick(&["", ","])
            };
            text += &format!("{item}{}{comma}{}", self.json_gap(), self.json_gap());
        }
        text
    }

    fn shuffled(&mut self, mut fields: Vec<String>) -> Vec<String> {
        let turns = self.pick(&[0, 1, 2]) % fields.len();
        fields.rotate_left(turns);
        fields
    }
}

fn quoted(word: &String) -> String {
    serde_json::to_string(word).unwrap()
}

fn json_entry(mut server: Server) -> String {
    let style = &mut server.style;
    let spell = |word| match style.pick(&[true, false]) {
        true => quoted(word).replace('é', "\\u00e9").replace('/', "\\/"),
        false => quoted(word),
    };
    let words: Vec<_> = server.words.iter().map(spell).collect();
    let shape = style.pick(&["command", "command", "path", "list"]);
    let mut fields = vec![r#""env": {"command": "x"}"#.to_owned()];
    if shape == "list" {
        fields.push(format!("\"command\": [{}]", style.json_list(&words)));
    } else {
        fields.push(format!(
            "\"{shape}\"{}:{}{}",
            style.json_gap(),
            style.json_gap(),
            words[0]
        ));
        match (words.len(), style.pick(&["absent", "null", "list"])) {
            (1, "absent") => {}
            (1, "null") => fields.push("\"args\": null".into()),
            _ => fields.push(format!("\"args\": [{}]", style.json_list(&words[1..]))),
        }
    }
    let fields = style.shuffled(fields);
    let body = format!("{{{}}}", style.json_list(&fields));
    match shape {
        "path" => format!("{}: {{\"command\": {body}}}", quoted(&server.name)),
        _ => format!("{}: {body}", quoted(&server.name)),
    }
}

/// The entry, and whether it needs to come before any table's header.
fn toml_entry(mut server: Server) -> (String, bool) {
    let style = &mut server.style;
    let spell = |word: &String| match style.pick(&["\"", "'", "'''"]) {
        mark if mark != "\"" && !word.contains(['\'', '\n']) => format!("{mark}{word}{mark}"),
        _ => quoted(word),
    };
    let words: Vec<_> = server.words.iter().map(spell).collect();
    let mut fields = vec![
        format!("command{}{}", style.pick(&["=", " = "]), words[0]),
        "env = { command = \"x\" }".into(),
    ];
    if words.len() > 1 || style.pick(&[true, false]) {
        let gap = style.pick(&["", " ", "\n  ", " # \"a\", ]\n\t"]);
        let items: String = words[1..]
            .iter()
            .map(|word| format!("{word},{gap}"))
            .collect();
        fields.push(format!("args = [{gap}{items}]"));
    }
    let fields = style.shuffled(fields);
    let (name, indent) = (quoted(&server.name), style.pick(&["", "  "]));
    let end = style.pick(&["\n", "  \n", " # é\n", "\n\n"]);
    let lines = |lead: &str| -> String {
        (fields
            .iter()
            .map(|field| format!("{indent}{lead}{field}{end}")))
        .collect()
    };
    match style.pick(&["header", "header", "dotted", "inline"]) {
        "header" => (format!("[mcp_servers.{name}]{end}{}", lines("")), false),
        "dotted" => (lines(&format!("mcp_servers.{name}.")), true),
        _ => (
            format!("mcp_servers.{name} = {{ {} }}{end}", fields.join(", ")),
            true,
        ),
    }
}

fn file(servers: &[Server], mut style: Style) -> (Client, String) {
    let client = style.pick(&[
        Client::Codex,
        Client::Codex,
        Client::ClaudeCode,
        Client::Opencode,
        Client::VsCode,
        Client::Zed,
    ]);
    let mut text = if client == Client::Codex {
        let mut entries: Vec<_> = servers.iter().cloned().map(toml_entry).collect();
        entries.sort_by_key(|(_, first)| !first);
        entries.into_iter().map(|(text, _)| text).collect()
    } else {
        let entries: Vec<_> = servers.iter().cloned().map(json_entry).collect();
        let keys = style.pick(&[client.dialect().tables, &[&[]]]);
        let table = format!("{{{}}}", style.json_list(&entries));
        let nest = |inner, key: &&str| format!("{{\"other\": 1.10, \"{key}\": {inner}}}");
        style.pick(keys).iter().rev().fold(table, nest) + "\n"
    };
    if style.pick(&[true, false]) {
        text = text.trim_end().into();
    }
    let text = text.replace('\n', style.pick(&["\n", "\r\n"]));
    (client, format!("{}{text}", style.pick(&["", "\u{feff}"])))
}

fn style() -> impl Strategy<Value = Style> {
    prop::collection::vec(0..840_usize, 61).prop_map(Style)
}

fn servers() -> impl Strategy<Value = Vec<Server>> {
    let name = "[a-z./ é$\"-]{0,6}";
    let program = select(&["npx", "/bin/é", "C:\\bin\\x.exe", "uvx"][..]);
    let arg = prop_oneof![
        select(&["--", "run", "-y", "mcp-server-time", "@playwright/mcp"][..])
            .prop_map(String::from),
        "[a-z é\"'\\\\\n#,\\]/*]{0,8}",
    ];
    let server = (name, program, prop::collection::vec(arg, 0..3), style());
    prop::collection::vec(server, 1..4).prop_map(|servers| {
        let server = |(at, (name, program, args, style)): (usize, (String, &str, _, _))| Server {
            name: format!("{name}{at}"),
            words: [vec![program.to_owned()], args].concat(),
            style,
        };
        servers.into_iter().enumerate().map(server).collect()
    })
}

struct Bench {
    source: Source,
    surroundings: Surroundings,
    records: Records,
}

impl Bench {
    fn new(client: Client) -> Self {
        let empty = tempfile::tempdir().unwrap();
        Self {
            source: Source {
                path: empty.path().join("config"),
                client,
            },
            surroundings: Surroundings {
                env: Default::default(),
                cwd: empty.path().into(),
                home: empty.path().into(),
            },
            records: Records::load(&Home::at(empty.path())).unwrap(),
        }
    }

    fn plan(&self, goal: Goal<'_>, text: &str) -> Plan {
        let surroundings = &self.surroundings;
        let plan = Planner { goal, surroundings }.plan(&self.source, text.into(), &self.records);
        plan.unwrap_or_else(|error| panic!("{error}\n{text}"))
    }

    fn install(&mut self, text: &str) -> String {
        let plan = self.plan(
            Goal::Install {
                program: POOL,
                share: &[],
            },
            text,
        );
        for (step, _) in plan
            .changes()
            .filter(|(_, edit)| matches!(edit, Edit::Wrap(_)))
        {
            self.records
                .insert(&self.source.path, &step.keys, step.args);
        }
        plan.edited
    }

    fn uninstall(&self, text: &str) -> String {
        self.plan(Goal::Uninstall, text).edited
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, cases: 256, ..Default::default() })]

    #[test]
    fn uninstall_gives_back_the_bytes(servers in servers(), style in style()) {
        let (client, original) = file(&servers, style);
        let mut bench = Bench::new(client);
        let installed = bench.install(&original);

        let entries = bench.source.parse(&installed, &bench.surroundings).unwrap();
        prop_assert_eq!(entries.len(), servers.len());
        for server in &servers {
            let entry = entries.iter().find(|entry| entry.name == server.name).unwrap();
            prop_assert_eq!(&entry.words[0], POOL);
            let run = crate::clients::wrapped(&entry.words).unwrap().unwrap();
            prop_assert!(run.command.iter().eq(server.words.iter().map(String::as_str)));
            prop_assert_eq!(&entry.server.as_ref().unwrap().env["command"], "x");
        }
        if original.contains('\r') {
            prop_assert!(!installed.replace("\r\n", "").contains('\n'));
        }
        prop_assert_eq!(&bench.install(&installed), &installed);
        prop_assert_eq!(&bench.uninstall(&installed), &original);

        let edit = |text: &str| text.replace("\"x\"", "\"edited\"").replace("1.10", "[2]");
        prop_assert_eq!(bench.uninstall(&edit(&installed)), edit(&original));
    }

    #[test]
    fn a_damaged_file_is_an_error_or_still_round_trips(
        servers in servers(),
        style in style(),
        at in any::<prop::sample::Index>(),
        cut in 0..4_usize,
        junk in "[\"',:=\\[\\]{}#/\n\r a]{0,2}",
    ) {
        let (client, mut text) = file(&servers, style);
        let start = text.floor_char_boundary(at.index(text.len()));
        text.replace_range(start..text.floor_char_boundary(start + cut), &junk);
        let mut bench = Bench::new(client);
        match bench.source.parse(&text, &bench.surroundings) {
            Err(error) => prop_assert!(error.position.unwrap().0 <= text.split('\n').count()),
            Ok(_) => {
                let installed = bench.install(&text);
                prop_assert_eq!(bench.uninstall(&installed), text);
            }
        }
    }
}

#[test]
fn a_file_that_its_client_rewrote_is_restored_in_meaning() {
    let mut bench = Bench::new(Client::ClaudeCode);
    let original = r#"{"mcpServers":{"a":{"command":"x"},"b":{"command":"y","args":["z"]}}}"#;
    let read = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    let rewritten = serde_json::to_string_pretty(&read(&bench.install(original))).unwrap();
    let expected = serde_json::to_string_pretty(&read(original)).unwrap();
    assert_eq!(bench.uninstall(&rewritten), expected);
}
