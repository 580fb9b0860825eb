//! Changes the command lines in a config file, and not a byte besides.
//!
//! The server's own words are moved as they were spelled, so unwrapping undoes wrapping exactly,
//! whatever has happened to the rest of the file.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::clients::reader::{CommandLine, Format, Node, Source, Value, Written, outline};

/// What an entry had for `args` before it was wrapped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Args {
    #[default]
    List,
    Absent,
    Null,
}

impl Args {
    pub fn of(line: &CommandLine<'_>) -> Self {
        match line.args_field.map(|field| &field.node.value) {
            Some(Value::Null) => Self::Null,
            None if !is_one_list(line) => Self::Absent,
            _ => Self::List,
        }
    }
}

/// A change to one command line.
#[derive(Clone, PartialEq, Eq)]
pub enum Edit {
    /// Puts a program and its arguments in front.
    Wrap(Vec<String>),
    /// Takes this many words from the front.
    Unwrap(usize, Args),
    /// Replaces the words at these places.
    Replace(Vec<(usize, String)>),
}

impl Edit {
    /// What `words` become.
    pub fn result(&self, words: &[String]) -> Vec<String> {
        match self {
            Self::Wrap(front) => [front, words].concat(),
            Self::Unwrap(count, _) => words[*count..].to_vec(),
            Self::Replace(changes) => {
                let mut words = words.to_vec();
                for (at, word) in changes {
                    words[*at].clone_from(word);
                }
                words
            }
        }
    }
}

/// Edits by the keys that lead to their entries.
pub type Edits = BTreeMap<Vec<String>, Edit>;

/// `text` with `edits` made, or `None` unless it then reads exactly as it should.
pub fn apply(source: &Source, text: &str, edits: &Edits) -> Option<String> {
    let (format, dialect) = (source.format(), source.client.dialect());
    let root = Node::parse(text, format).ok()?;
    let mut editor = Editor {
        text,
        format,
        splices: Vec::new(),
    };
    let mut expected = Vec::new();
    for entry in outline(&root, dialect).ok()? {
        let mut words = words(&entry);
        if let Some(edit) = edits.get(&entry.keys) {
            editor.edit(&entry, &entry.command_line().ok()??, edit);
            words = edit.result(&words);
        }
        expected.push((entry.keys, words));
    }
    let edited = editor.finish()?;
    let root = Node::parse(&edited, format).ok()?;
    let entries = outline(&root, dialect).ok()?;
    let actual = entries
        .iter()
        .map(|entry| (entry.keys.clone(), words(entry)));
    actual.eq(expected).then_some(edited)
}

fn words(entry: &Written<'_>) -> Vec<String> {
    let line = entry.command_line().ok().flatten();
    line.map(|line| line.words()).unwrap_or_default()
}

/// Whether the program is the first of a list of words, as in opencode.
fn is_one_list(line: &CommandLine<'_>) -> bool {
    matches!(line.command.node.value, Value::List(_))
}

/// A JSON string is a TOML string too.
fn quoted(word: impl AsRef<str>) -> String {
    serde_json::Value::from(word.as_ref()).to_string()
}

struct Editor<'a> {
    text: &'a str,
    format: Format,
    splices: Vec<(Range<usize>, String)>,
}

impl<'a> Editor<'a> {
    fn edit(&mut self, entry: &Written<'_>, line: &CommandLine<'_>, edit: &Edit) {
        // A TOML table that is not in braces has one field a line.
        let in_braces = self.spelling(entry.process()).starts_with('{');
        match edit {
            Edit::Wrap(front) => self.wrap(line, front, in_braces),
            Edit::Unwrap(count, args) => self.unwrap(line, *count, *args, in_braces),
            Edit::Replace(changes) => {
                let nodes: Vec<_> = line.nodes().collect();
                for (at, word) in changes {
                    self.replace(nodes[*at].span.clone(), quoted(word));
                }
            }
        }
    }

    fn wrap(&mut self, line: &CommandLine<'_>, front: &[String], in_braces: bool) {
        let mut words: Vec<_> = front.iter().map(quoted).collect();
        if is_one_list(line) {
            return self.insert_before(line.program, &words);
        }
        self.replace(line.program.span.clone(), words.remove(0));
        words.push(self.spelling(line.program).into());
        let items = words.join(", ");
        match (line.args.first(), line.args_field.map(|field| &field.node)) {
            (Some(first), _) => self.insert_before(first, &words),
            (_, Some(null)) if matches!(null.value, Value::Null) => {
                self.replace(null.span.clone(), format!("[{items}]"));
            }
            (_, Some(empty)) => self.insert(empty.span.start + 1, items),
            (_, None) => self.add_args(line, &items, in_braces),
        }
    }

    fn add_args(&mut self, line: &CommandLine<'_>, items: &str, in_braces: bool) {
        let field = match self.format {
            Format::Json => format!("\"args\": [{items}]"),
            Format::Toml => format!("args = [{items}]"),
        };
        let (start, end) = (line.command.name_span.start, line.program.span.end);
        if in_braces {
            self.insert(end, self.separator(start) + &field);
        } else {
            // What precedes the name is an indent, or the rest of a dotted key.
            let lead = &self.text[self.line_start(start)..start];
            let newline = self.newline(start);
            self.insert(self.line_end(end), format!("{newline}{lead}{field}"));
        }
    }

    fn unwrap(&mut self, line: &CommandLine<'_>, count: usize, args: Args, in_braces: bool) {
        let nodes: Vec<_> = line.nodes().collect();
        let Some(field) = line.args_field.filter(|_| !is_one_list(line)) else {
            return self.remove_items(&nodes, count);
        };
        self.replace(
            line.program.span.clone(),
            self.spelling(nodes[count]).into(),
        );
        let whole = field.name_span.start..field.node.span.end;
        let after_command = &self.text[line.program.span.end.min(whole.start)..whole.start];
        match args {
            _ if line.args.len() > count => {}
            Args::List => {}
            Args::Null => return self.replace(field.node.span.clone(), "null".into()),
            Args::Absent if !in_braces => {
                let mut start = self.line_start(whole.start);
                if self.text[whole.end..self.line_end(whole.end)]
                    .trim()
                    .is_empty()
                {
                    start = self.line_end(self.line_start(start.saturating_sub(1)));
                }
                return self.remove(start.min(whole.start)..whole.end);
            }
            Args::Absent if after_command.trim() == "," => {
                return self.remove(line.program.span.end..whole.end);
            }
            Args::Absent => {
                if let Some(end) = self.past_comma(whole.end) {
                    return self.remove(whole.start..end);
                }
            }
        }
        self.remove_items(&nodes[1..], count);
    }

    /// Removes the first `count` items of a list, and leaves the comments that follow them.
    fn remove_items(&mut self, items: &[&Node], count: usize) {
        for (at, item) in items[..count].iter().enumerate() {
            let next = items.get(at + 1).map(|next| next.span.start);
            let end = self.past_comma(item.span.end).or(next);
            self.remove(item.span.start..end.unwrap_or(item.span.end));
        }
    }

    fn insert_before(&mut self, item: &Node, words: &[String]) {
        let separator = self.separator(item.span.start);
        self.insert(item.span.start, words.join(&separator) + &separator);
    }

    /// What to put between the neighbours of the item at `at`: it may have a line to itself.
    fn separator(&self, at: usize) -> String {
        match &self.text[self.line_start(at)..at] {
            indent if indent.trim().is_empty() => format!(",{}{indent}", self.newline(at)),
            _ => ", ".into(),
        }
    }

    /// The end of the comma at `at`, with the space around it.
    fn past_comma(&self, at: usize) -> Option<usize> {
        let rest = self.text[at..].trim_start().strip_prefix(',')?;
        Some(self.text.len() - rest.trim_start().len())
    }

    fn line_start(&self, at: usize) -> usize {
        let mark = self.text.len() - self.text.trim_start_matches('\u{feff}').len();
        (self.text[..at].rfind('\n')).map_or(mark.min(at), |newline| newline + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        at + self.text[at..].lines().next().map_or(0, str::len)
    }

    /// The line ending in use at `at`.
    fn newline(&self, at: usize) -> &'static str {
        let (before, after) = self.text.split_at(at);
        let nearest = before.rfind('\n').or(after.find('\n').map(|n| at + n));
        match nearest {
            Some(end) if self.text[..end].ends_with('\r') => "\r\n",
            _ => "\n",
        }
    }

    fn spelling(&self, node: &Node) -> &'a str {
        &self.text[node.span.clone()]
    }

    fn insert(&mut self, at: usize, text: String) {
        self.replace(at..at, text);
    }

    fn remove(&mut self, span: Range<usize>) {
        self.replace(span, String::new());
    }

    fn replace(&mut self, span: Range<usize>, text: String) {
        self.splices.push((span, text));
    }

    /// `None` if two splices overlap.
    fn finish(mut self) -> Option<String> {
        self.splices.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut edited, mut done) = (String::new(), 0);
        for (span, text) in &self.splices {
            edited += self.text.get(done..span.start)?;
            edited += text;
            done = span.end;
        }
        Some(edited + &self.text[done..])
    }
}
