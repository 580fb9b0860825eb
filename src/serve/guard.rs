//! Keeps out web pages, by `Host` and `Origin`, and everyone who lacks the token.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use mcpool_core::front::Refusal;

use super::token::Token;

pub struct Guard {
    /// `None` with `--no-auth`.
    pub token: Option<Token>,
    /// The names that the operator has allowed.
    pub hosts: Vec<String>,
}

impl Guard {
    /// `local` is the address that the connection was made to.
    ///
    /// A page can point its own name at this machine, but then `Host` has that name. Any port is
    /// allowed there, as tunnels change it. A page on another port is another site, though.
    pub fn check_site(&self, headers: &HeaderMap, local: IpAddr) -> Result<(), Refusal> {
        let mut hosts = headers.get_all(HOST).iter();
        let host = hosts.next().filter(|_| hosts.next().is_none());
        let Some(port) = host.and_then(|host| self.own_port(host.to_str().ok()?, local)) else {
            let why =
                "the Host header is not a name of this server. Add the name with --allow-host";
            return Err(Refusal::new(403, why));
        };
        let is_own = |origin: &str| {
            let authority = origin
                .strip_prefix("http://")
                .or(origin.strip_prefix("https://"));
            authority.and_then(|authority| self.own_port(authority, local)) == Some(port)
        };
        let mut origins = headers.get_all(ORIGIN).iter();
        if !origins.all(|origin| origin.to_str().is_ok_and(is_own)) {
            let why = "the Origin header names another site, and web pages may not use this server";
            return Err(Refusal::new(403, why));
        }
        Ok(())
    }

    pub fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let given = headers.get(AUTHORIZATION).map(|value| value.as_bytes());
        match &self.token {
            Some(token) if !given.is_some_and(|given| token.is_in(given)) => Err(Refusal::new(
                401,
                "the token is missing or wrong. Send it as `Authorization: Bearer TOKEN`",
            )),
            _ => Ok(()),
        }
    }

    /// The port in `authority`, which may be empty, if its host is this server.
    fn own_port<'a>(&self, authority: &'a str, local: IpAddr) -> Option<&'a str> {
        let (host, port) = (authority.rsplit_once(':'))
            .filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
            .unwrap_or((authority, ""));
        let bare = host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'));
        let is_address = (bare.unwrap_or(host).parse::<IpAddr>())
            .is_ok_and(|ip| ip.is_loopback() || ip.to_canonical() == local.to_canonical());
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        (is_address || names.any(|name| name.eq_ignore_ascii_case(host))).then_some(port)
    }
}
