//! Finds the entries of a file, and the command in each, as they were written.

use super::Fault;
use super::dialects::Dialect;
use super::document::{Member, Node, Value};

/// Where to look when a file lacks its client's key. People paste from each other's docs.
const OTHER_TABLES: &[&[&str]] = &[
    &["mcpServers"],
    &["servers"],
    &["mcp_servers"],
    &["context_servers"],
    &["mcp", "servers"],
    &["mcp"],
];

/// Settings of the clients that have a `command` or a `url`, and are no servers.
const LOOKALIKES: &[&str] = &["enterprise", "statusLine", "tools"];

pub(super) const URL_FIELDS: &[&str] = &["httpUrl", "url", "serverUrl", "tcp"];

/// One server in a file.
pub struct Written<'a> {
    /// The keys that lead to it, its name last.
    pub keys: Vec<String>,
    /// The folder that it is limited to.
    pub project: Option<&'a str>,
    pub member: &'a Member,
}

/// The fields that spell a stdio server's command line.
pub struct CommandLine<'a> {
    /// The field with the program, or with a list of all the words.
    pub command: &'a Member,
    pub program: &'a Node,
    /// The `args` field, even if it is null.
    pub args_field: Option<&'a Member>,
    pub args: &'a [Node],
}

/// The servers in `root`, in the order of the file.
pub fn outline<'a>(root: &'a Node, dialect: &Dialect) -> Result<Vec<Written<'a>>, Fault> {
    if !root.is_table() {
        return Err(root.fault("the file must hold an object, with the servers by name"));
    }
    let own: Vec<_> = (dialect.tables.iter())
        .flat_map(|keys| tables(root, keys))
        .collect();
    let mut found = Vec::new();
    for table in &own {
        if !table.node.is_table() {
            let key = table.keys.join(".");
            let message = format!("`{key}` must be an object, with the servers by name");
            return Err(table.node.fault(message));
        }
        // A table that holds another, as `mcp` holds `mcp.servers`, has settings beside it.
        let holds = |other: &Table<'_>| other.keys.split_last().unzip().1 == Some(&table.keys);
        let mixed = own.iter().any(holds);
        found.extend(table.entries(|member| !mixed || is_server(&member.node)));
    }
    if own.is_empty() {
        for table in OTHER_TABLES.iter().flat_map(|keys| tables(root, keys)) {
            found.extend(table.entries(|member| is_server(&member.node)));
        }
        let mut sections = root.members().iter().filter(|m| !is_remark(m));
        let is_entry = |m: &Member| {
            is_server(&m.node)
                // Claude Code's status line and hooks.
                && m.node.get("type").and_then(Node::scalar) != Some("command")
                && !(dialect.holds_settings && LOOKALIKES.contains(&&*m.name))
        };
        if found.is_empty() && (!dialect.holds_settings || sections.all(is_entry)) {
            found.extend(Table::root(root).entries(is_entry));
        }
    }
    found.sort_by_key(|written| written.member.name_span.start);
    Ok(found)
}

struct Table<'a> {
    keys: Vec<String>,
    project: Option<&'a str>,
    node: &'a Node,
}

impl<'a> Table<'a> {
    fn root(node: &'a Node) -> Self {
        let (keys, project) = (Vec::new(), None);
        Self {
            keys,
            project,
            node,
        }
    }

    fn keys_to(&self, member: &Member) -> Vec<String> {
        self.keys.iter().chain([&member.name]).cloned().collect()
    }

    fn entries(&self, wanted: impl Fn(&Member) -> bool) -> Vec<Written<'a>> {
        (self.node.members().iter())
            .filter(|member| !is_remark(member) && wanted(member))
            .map(|member| Written {
                keys: self.keys_to(member),
                project: self.project,
                member,
            })
            .collect()
    }
}

fn tables<'a>(root: &'a Node, keys: &[&str]) -> Vec<Table<'a>> {
    keys.iter().fold(vec![Table::root(root)], |parents, key| {
        let mut children = Vec::new();
        for parent in &parents {
            let members = parent.node.members().iter();
            for member in members.filter(|member| *key == "*" || member.name == *key) {
                // A server may be called `servers`.
                if !matches!(member.node.value, Value::Null) && !is_server(&member.node) {
                    children.push(Table {
                        keys: parent.keys_to(member),
                        project: (*key == "*").then_some(&*member.name).or(parent.project),
                        node: &member.node,
                    });
                }
            }
        }
        children
    })
}

/// `"//": "text"` is how people comment in strict JSON.
fn is_remark(member: &Member) -> bool {
    member.name.starts_with(['/', '_', '$', '#']) && !member.node.is_table()
}

fn is_server(node: &Node) -> bool {
    let command = node.get("command");
    command.is_some_and(|command| !command.is_table() || command.get("path").is_some())
        || node.first(URL_FIELDS).is_some_and(|url| !url.is_table())
}

impl<'a> Written<'a> {
    pub fn name(&self) -> &'a str {
        &self.member.name
    }

    pub fn node(&self) -> &'a Node {
        &self.member.node
    }

    /// The table with the command and its variables. Older Zed files nest it.
    pub fn process(&self) -> &'a Node {
        let nested = self.node().get("command").filter(|node| node.is_table());
        nested.unwrap_or(self.node())
    }

    /// Whether the entry is for a remote server, whatever else it holds.
    pub(super) fn is_remote(&self) -> bool {
        match self
            .node()
            .first(&["type", "transport"])
            .and_then(Node::scalar)
        {
            Some(kind) => !matches!(&*kind.to_ascii_lowercase(), "stdio" | "local"),
            None => self.node().first(URL_FIELDS).is_some(),
        }
    }

    /// Whether it has only settings, for a server that an editor extension starts.
    pub(super) fn is_from_extension(&self) -> bool {
        self.node().get("settings").is_some() && !is_server(self.node())
    }

    /// The command line of a stdio server. A remote one has none.
    pub fn command_line(&self) -> Result<Option<CommandLine<'a>>, Fault> {
        if self.is_remote() {
            return Ok(None);
        }
        let process = self.process();
        let nested = !std::ptr::eq(process, self.node());
        let command = process.member(if nested { "path" } else { "command" });
        let command = command.ok_or_else(|| {
            self.node().fault(match self.is_from_extension() {
                true => "an editor extension supplies this server's command",
                false => "a server must be an object with a `command` or a `url`",
            })
        })?;
        let (program, args_field, args) = match (&command.node.value, process.get("args")) {
            (Value::List(_), Some(args)) => {
                return Err(args.fault("`command` is a list already; move `args` into it"));
            }
            (Value::List(words), None) => {
                let empty = || command.node.fault("`command` is empty; name a program");
                let (program, args) = words.split_first().ok_or_else(empty)?;
                (program, None, args)
            }
            (_, args) => {
                let args = args.map_or(Ok(&[][..]), |args| list(args, "args"))?;
                (&command.node, process.member("args"), args)
            }
        };
        if !matches!(&program.value, Value::Text(text) if !text.is_empty()) {
            return Err(program.fault("`command` must be a program's name or path"));
        }
        if let Some(odd) = args.iter().find(|arg| arg.scalar().is_none()) {
            return Err(odd.fault("each argument must be a string"));
        }
        Ok(Some(CommandLine {
            command,
            program,
            args_field,
            args,
        }))
    }

    /// Why only the client itself may start this server.
    pub fn confinement(&self) -> Option<Fault> {
        let field = |name| self.node().get(name);
        let on = |name| field(name).filter(|node| node.scalar() == Some("true"));
        if let Some(node) = on("sandboxEnabled") {
            return Some(node.fault("the client runs this server in a sandbox of its own"));
        }
        let place = self
            .node()
            .first(&["experimental_environment", "environment_id"]);
        let elsewhere = on("remote").or(place.filter(|node| node.scalar() != Some("local")));
        elsewhere.map(|node| node.fault("the client runs this server on another machine"))
    }
}

impl<'a> CommandLine<'a> {
    /// The program, then its arguments.
    pub fn nodes(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        [self.program].into_iter().chain(self.args)
    }

    /// The same as text, with no variable expanded.
    pub fn words(&self) -> Vec<String> {
        let words = self.nodes().filter_map(Node::scalar);
        words.map(Into::into).collect()
    }
}

pub(super) fn list<'a>(node: &'a Node, field: &str) -> Result<&'a [Node], Fault> {
    match &node.value {
        Value::List(items) => Ok(items),
        _ => Err(node.fault(format!("`{field}` must be a list, as in [\"a\", \"b\"]"))),
    }
}
