//! JSON and TOML as one tree that remembers where each value was written.

use std::borrow::Cow;
use std::ops::Range;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use toml::Spanned;
use toml::de::DeValue;

use super::Fault;

/// A file's syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JSON, with comments and trailing commas.
    Json,
    Toml,
}

/// A value, and the bytes that spell it.
#[derive(Clone)]
pub struct Node {
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    Null,
    Bool(bool),
    /// A number or a date, in decimal.
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// In the order of the file, each name once.
    Table(Vec<Member>),
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub name_span: Range<usize>,
    pub node: Node,
}

impl Node {
    /// Parses a whole file. One with no value in it is an empty table.
    pub fn parse(text: &str, format: Format) -> Result<Self, Fault> {
        match format {
            Format::Json => parse_json(text),
            Format::Toml => parse_toml(text),
        }
    }

    /// The members of a table. Anything else has none.
    pub fn members(&self) -> &[Member] {
        match &self.value {
            Value::Table(members) => members,
            _ => &[],
        }
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members().iter().find(|member| member.name == name)
    }

    /// A member's value. Absent and null are the same.
    pub fn get(&self, name: &str) -> Option<&Node> {
        let node = &self.member(name)?.node;
        (!matches!(node.value, Value::Null)).then_some(node)
    }

    /// The value of the first of `names` that is there.
    pub fn first(&self, names: &[&str]) -> Option<&Node> {
        names.iter().find_map(|name| self.get(name))
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table(_))
    }

    /// A string, number or boolean as a program would receive it.
    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => Some(text),
            Value::Bool(true) => Some("true"),
            Value::Bool(false) => Some("false"),
            _ => None,
        }
    }

    /// A fault at this value. The message must not quote it: it may be a secret.
    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::at(self.span.start, message)
    }
}

fn parse_json(text: &str) -> Result<Node, Fault> {
    // What no client accepts is an error here too, or `install` would bless a broken file.
    let options = jsonc_parser::ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let text = without_lone_surrogates(text);
    let parsed = jsonc_parser::parse_to_ast(&text, &Default::default(), &options)
        .map_err(|error| Fault::at(error.range().start, format!("not JSON: {}", error.kind())))?;
    let empty = Node {
        span: 0..0,
        value: Value::Table(Vec::new()),
    };
    Ok(parsed.value.map_or(empty, from_json))
}

/// JavaScript writes and reads half an emoji, as in a history that was cut short, and the parser
/// refuses one. Its replacement is as long, so every span holds.
fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let (mut whole, mut next) = (Cow::Borrowed(text), 0);
    for (at, _) in text.match_indices('\\') {
        next = match (unit(at), unit(at + 6)) {
            _ if at < next => continue,
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => at + 12,
            (Some(0xD800..0xE000), _) => {
                whole.to_mut().replace_range(at..at + 6, r"\uFFFD");
                at + 6
            }
            _ => at + 2,
        };
    }
    whole
}

fn from_json(value: ast::Value<'_>) -> Node {
    let span = value.start()..value.end();
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => Value::Bool(flag.value),
        ast::Value::NumberLit(number) => Value::Number(number.value.into()),
        ast::Value::StringLit(text) => Value::Text(text.value.into()),
        ast::Value::Array(list) => Value::List(list.elements.into_iter().map(from_json).collect()),
        ast::Value::Object(object) => table(object.properties.into_iter().map(|member| Member {
            name_span: member.name.start()..member.name.end(),
            name: member.name.into_string(),
            node: from_json(member.value),
        })),
    };
    Node { span, value }
}

fn parse_toml(text: &str) -> Result<Node, Fault> {
    // The error's own `Display` quotes the line, which may hold a secret.
    let root = toml::de::DeTable::parse(text).map_err(|error| {
        let at = error.span().map_or(0, |span| span.start);
        Fault::at(at, format!("not TOML: {}", error.message()))
    })?;
    let root = Spanned::new(0..0, DeValue::Table(root.into_inner()));
    Ok(from_toml(&root))
}

fn from_toml(node: &Spanned<DeValue<'_>>) -> Node {
    let value = match node.get_ref() {
        DeValue::Boolean(flag) => Value::Bool(*flag),
        DeValue::Integer(number) => Value::Number(
            i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string()),
        ),
        DeValue::Float(number) => Value::Number(number.as_str().into()),
        DeValue::Datetime(date) => Value::Number(date.to_string()),
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Array(list) => Value::List(list.iter().map(from_toml).collect()),
        DeValue::Table(members) => table(members.iter().map(|(name, node)| Member {
            name: name.get_ref().to_string(),
            name_span: name.span(),
            node: from_toml(node),
        })),
    };
    let span = node.span();
    Node { span, value }
}

/// Of two members with one name the last counts, as it does for the clients.
fn table(members: impl Iterator<Item = Member>) -> Value {
    let mut members: Vec<_> = members.collect();
    members.reverse();
    members.sort_by(|a, b| a.name.cmp(&b.name));
    members.dedup_by(|a, b| a.name == b.name);
    members.sort_by_key(|member| member.name_span.start);
    Value::Table(members)
}
