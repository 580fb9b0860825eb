//! Turns one entry's fields into a [`ServerConfig`]. Any client's name for a field is accepted.

use std::collections::BTreeMap;

use clap::ValueEnum;
use mcpool_core::{OAuthConfig, ServerConfig, Transport};

use super::Fault;
use super::dialects::Dialect;
use super::document::{Node, Value};
use super::outline::{URL_FIELDS, Written, list};
use super::variables::Variables;
use crate::sharing::Scope;

type Pairs = BTreeMap<String, String>;

pub(super) struct Fields<'a> {
    pub written: &'a Written<'a>,
    pub dialect: &'a Dialect,
    pub variables: Variables<'a>,
}

impl Fields<'_> {
    pub(super) fn enabled(&self) -> Result<bool, Fault> {
        Ok(self.flag("enabled")? != Some(false) && self.flag("disabled")? != Some(true))
    }

    pub(super) fn scope(&self) -> Result<Option<Scope>, Fault> {
        let Some(node) = self.written.node().get("scope") else {
            return Ok(None);
        };
        match node.scalar().unwrap_or_default() {
            // Where some clients keep the entry, which says nothing about sharing.
            "user" | "local" | "workspace" | "system" => Ok(None),
            scope => (Scope::from_str(scope, true).map(Some))
                .map_err(|_| node.fault("`scope` must be session, project or global")),
        }
    }

    pub(super) fn server(&self) -> Result<ServerConfig, Fault> {
        if let Some(fault) = self.written.confinement() {
            return Err(fault);
        }
        let entry = self.written.node();
        let mut server = ServerConfig {
            timeout: self.milliseconds(self.dialect.call_timeout)?,
            discovery_timeout_ms: self.milliseconds(self.dialect.start_timeout)?,
            include_tools: self.texts(entry, &["includeTools", "enabled_tools"])?,
            exclude_tools: (self
                .texts(entry, &["excludeTools", "disabled_tools", "disabledTools"])?)
            .unwrap_or_default(),
            trust: self.flag("trust")?,
            description: (entry.get("description").and_then(Node::scalar)).map(Into::into),
            ..ServerConfig::default()
        };
        let Some(line) = self.written.command_line()? else {
            return self.remote(server);
        };
        server.transport = Some(Transport::Stdio);
        server.command = Some(self.text(line.program, "command")?);
        for arg in line.args {
            server.args.push(self.text(arg, "args")?);
        }
        if let Some(cwd) = self.optional(entry, &["cwd"])? {
            let cwd = self.variables.path(self.variables.workspace, &cwd);
            server.cwd = Some(cwd.to_string_lossy().into());
        }
        server.env = self.environment()?;
        Ok(server)
    }

    fn environment(&self) -> Result<Pairs, Fault> {
        let entry = self.written.node();
        let mut env = Pairs::new();
        let passed = entry.get("env_vars").map(|node| list(node, "env_vars"));
        for item in passed.transpose()?.unwrap_or_default() {
            let name = self.text(item.get("name").unwrap_or(item), "env_vars")?;
            let value = self.variables.get(&name).map_err(|why| item.fault(why))?;
            env.extend(value.map(|value| (name, value)));
        }
        if let Some(node) = entry.get("envFile") {
            let path = self.text(node, "envFile")?;
            let path = self.variables.path(self.variables.workspace, &path);
            let failed = |why: String| node.fault(format!("cannot read {}: {why}", path.display()));
            let text = super::read_text(&path).map_err(|error| failed(error.to_string()))?;
            let pairs = super::env_file::parse(&text);
            env.extend(pairs.map_err(|line| failed(format!("line {line} must be NAME=value")))?);
        }
        self.pairs(self.written.process(), &["env", "environment"], &mut env)?;
        Ok(env)
    }

    fn remote(&self, mut server: ServerConfig) -> Result<ServerConfig, Fault> {
        let entry = self.written.node();
        let kind = entry.first(&["type", "transport"]);
        let name = kind.and_then(Node::scalar).unwrap_or("remote");
        let named = match &*name.to_ascii_lowercase().replace(['-', '_'], "") {
            "http" | "streamablehttp" => Some(Transport::Http),
            "sse" => Some(Transport::Sse),
            "ws" | "websocket" => Some(Transport::Websocket),
            "remote" => None,
            _ => return Err((kind.unwrap_or(entry)).fault("`type` must be stdio, http, sse or ws")),
        };
        let url = (self.optional(entry, URL_FIELDS)?)
            .ok_or_else(|| entry.fault("a remote server needs a `url`"))?;
        let has = |field| entry.get(field).is_some();
        server.transport = named.or(Some(match () {
            () if has("httpUrl") => Transport::Http,
            () if url.starts_with("ws://") || url.starts_with("wss://") => Transport::Websocket,
            () if !has("url") && !has("serverUrl") => Transport::Websocket,
            () => self.dialect.bare_url,
        }));
        server.url = Some(url);

        self.pairs(entry, &["headers", "http_headers"], &mut server.headers)?;
        let mut from_variables = Pairs::new();
        self.pairs(entry, &["env_http_headers"], &mut from_variables)?;
        let get = |name: &str| self.variables.get(name).map_err(|why| entry.fault(why));
        for (header, name) in from_variables {
            server
                .headers
                .extend(get(&name)?.map(|value| (header, value)));
        }
        if let Some(name) = self.optional(entry, &["bearer_token_env_var"])? {
            // People put the token itself here, so the name is not shown.
            let unset = || entry.fault("the variable that `bearer_token_env_var` names is not set");
            let token = format!("Bearer {}", get(&name)?.ok_or_else(unset)?);
            server.headers.insert("Authorization".into(), token);
        }
        let oauth = entry.first(&["oauth", "auth"]).filter(|oauth| {
            oauth.is_table() && oauth.get("enabled").and_then(Node::scalar) != Some("false")
        });
        server.oauth = oauth.map(|oauth| self.oauth(oauth)).transpose()?;
        Ok(server)
    }

    fn oauth(&self, oauth: &Node) -> Result<OAuthConfig, Fault> {
        let text = |names: &[&str]| self.optional(oauth, names);
        let scopes = match oauth.first(&["scopes", "scope"]) {
            Some(node) if node.scalar().is_some() => {
                let scopes = self.text(node, "scopes")?;
                Some(scopes.split_whitespace().map(Into::into).collect())
            }
            _ => self.texts(oauth, &["scopes", "scope"])?,
        };
        Ok(OAuthConfig {
            client_id: text(&["clientId", "client_id", "CLIENT_ID"])?,
            client_secret: text(&["clientSecret", "client_secret", "CLIENT_SECRET"])?,
            scopes: scopes.unwrap_or_default(),
            audiences: self.texts(oauth, &["audiences"])?.unwrap_or_default(),
            authorization_url: text(&["authorizationUrl"])?,
            token_url: text(&["tokenUrl"])?,
            redirect_uri: text(&["redirectUri", "redirect_uri"])?,
            token_param_name: text(&["tokenParamName"])?,
            registration_url: text(&["registrationUrl"])?,
        })
    }

    fn text(&self, node: &Node, field: &str) -> Result<String, Fault> {
        let text = node.scalar();
        let text = text.ok_or_else(|| node.fault(format!("expected a string in `{field}`")))?;
        let text = self.variables.expand(text).map_err(|why| node.fault(why))?;
        if text.contains('\0') {
            return Err(node.fault(format!("`{field}` holds a NUL character; remove it")));
        }
        Ok(text)
    }

    fn optional(&self, table: &Node, names: &[&str]) -> Result<Option<String>, Fault> {
        let found = named(table, names);
        found.map(|(name, node)| self.text(node, name)).transpose()
    }

    fn texts(&self, table: &Node, names: &[&str]) -> Result<Option<Vec<String>>, Fault> {
        let texts = |(name, node)| {
            let items = list(node, name)?.iter();
            items.map(|item| self.text(item, name)).collect()
        };
        named(table, names).map(texts).transpose()
    }

    /// Adds a table of strings to `pairs`. A null takes its name away.
    fn pairs(&self, table: &Node, names: &[&str], pairs: &mut Pairs) -> Result<(), Fault> {
        let Some((field, node)) = named(table, names) else {
            return Ok(());
        };
        if !node.is_table() {
            return Err(node.fault(format!("`{field}` must be an object of names and values")));
        }
        for member in node.members() {
            if member.name.is_empty() || member.name.contains(['=', '\0']) {
                let message = format!("a name in `{field}` is empty, or holds `=` or NUL");
                return Err(Fault::at(member.name_span.start, message));
            }
            match member.node.value {
                Value::Null => pairs.remove(&member.name),
                _ => pairs.insert(member.name.clone(), self.text(&member.node, field)?),
            };
        }
        Ok(())
    }

    fn flag(&self, name: &str) -> Result<Option<bool>, Fault> {
        let flag = |node: &Node| {
            let flag = node.scalar().and_then(|text| text.parse().ok());
            flag.ok_or_else(|| node.fault(format!("`{name}` must be true or false")))
        };
        self.written.node().get(name).map(flag).transpose()
    }

    fn milliseconds(&self, fields: &[(&str, f64)]) -> Result<Option<u64>, Fault> {
        for (name, unit) in fields {
            let node = self.written.process().get(name);
            // opencode may give a table, with a limit for each phase.
            if let Some(node) = node.filter(|node| !node.is_table()) {
                let number = node.scalar().and_then(|text| text.parse::<f64>().ok());
                let number = (number.filter(|number| number.is_finite() && *number >= 0.0))
                    .ok_or_else(|| node.fault(format!("`{name}` must be a number, 0 or more")))?;
                return Ok(Some((number * unit).ceil() as u64).filter(|limit| *limit > 0));
            }
        }
        Ok(None)
    }
}

fn named<'n, 't>(table: &'t Node, names: &[&'n str]) -> Option<(&'n str, &'t Node)> {
    names
        .iter()
        .find_map(|name| Some((*name, table.get(name)?)))
}
