//! A server that wants a token, and is its own issuer. It revokes all when a refresh token is
//! used twice.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use serde_json::json;
use url::{Url, form_urlencoded};

use crate::mock::{Exchange, Mock, Request};
use crate::world::{Process, World};

#[derive(Default)]
pub struct Tokens {
    /// The number of the only pair of tokens that is good.
    pub current: u32,
    pub is_expired: bool,
    pub is_revoked: bool,
    /// In seconds.
    pub life: Option<u32>,
    /// It fails every refresh, as in an outage.
    pub is_down: bool,
}

pub struct Issuer {
    pub mock: Mock,
    pub tokens: Arc<Mutex<Tokens>>,
}

pub fn fields(form: &str) -> BTreeMap<String, String> {
    form_urlencoded::parse(form.as_bytes())
        .into_owned()
        .collect()
}

pub fn is_refresh(request: &Request) -> bool {
    request.body.contains("grant_type=refresh_token")
}

impl Issuer {
    pub fn start() -> Self {
        let tokens = Arc::<Mutex<Tokens>>::default();
        let shared = tokens.clone();
        let mock = Mock::start(move |exchange| handle(&exchange, &shared));
        Self { mock, tokens }
    }
}

fn handle(exchange: &Exchange, tokens: &Mutex<Tokens>) {
    let (request, origin) = (&exchange.request, &exchange.mock.origin);
    let (path, query) = request
        .target
        .split_once('?')
        .unwrap_or((&request.target, ""));
    match path {
        "/mcp" => {
            // These calls are all refused together, before any of them can bring on a refresh.
            if request.tool() == "together" {
                exchange
                    .mock
                    .wait_for(5, |other| other.tool() == "together");
            }
            let tokens = tokens.lock().unwrap();
            let good = format!("access-{}", tokens.current);
            let has_good = request.header("authorization") == format!("Bearer {good}")
                || fields(query).get("key") == Some(&good);
            let is_welcome = has_good && !tokens.is_expired && !tokens.is_revoked;
            drop(tokens);
            match is_welcome {
                true => exchange.serve(),
                false => exchange.respond(401, &[("WWW-Authenticate", "Bearer")], ""),
            }
        }
        "/.well-known/oauth-protected-resource/mcp" => {
            let metadata =
                json!({"resource": exchange.mock.url(), "authorization_servers": [origin]});
            exchange.json(200, &metadata);
        }
        "/.well-known/oauth-authorization-server" => {
            let metadata = json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            });
            exchange.json(200, &metadata);
        }
        "/register" | "/own/register" => {
            exchange.json(
                201,
                &json!({"client_id": "registered", "redirect_uris": []}),
            );
        }
        "/token" | "/own/token" => {
            let mut tokens = tokens.lock().unwrap();
            if tokens.is_down {
                return exchange.respond(503, &[], "");
            }
            let spent = fields(&request.body).remove("refresh_token");
            let good = format!("refresh-{}", tokens.current);
            tokens.is_revoked = spent.is_some_and(|spent| tokens.is_revoked || spent != good);
            if tokens.is_revoked {
                return exchange.json(400, &json!({"error": "invalid_grant"}));
            }
            (tokens.current, tokens.is_expired) = (tokens.current + 1, false);
            // With the liberties that real issuers take.
            let issued = json!({ "scope": [],
                "access_token": format!("access-{}", tokens.current),
                "refresh_token": format!("refresh-{}", tokens.current),
                "expires_in": tokens.life.take().map(|life| life.to_string()),
            });
            exchange.json(200, &issued);
        }
        _ => exchange.respond(404, &[], ""),
    }
}

/// Runs `mcpool login web OPTIONS` as a user who consents, and gives the page that it named.
pub fn log_in(world: &World, options: &[&str]) -> Url {
    let login = Process::start(
        world
            .command(&["login", "--no-browser", "web"])
            .args(options),
    );
    assert!(login.line().starts_with("To sign in to web (127.0.0.1:"));
    let page = Url::parse(&login.line()).unwrap();
    let asked = fields(page.query().unwrap());
    let back = Url::parse(&asked["redirect_uri"]).unwrap();
    for (state, status) in [("wrong", "404"), (&asked["state"], "200")] {
        let mut browser = TcpStream::connect(("127.0.0.1", back.port().unwrap())).unwrap();
        let path = back.path();
        write!(
            browser,
            "GET {path}?code=granted&state={state} HTTP/1.1\r\n\r\n"
        )
        .unwrap();
        let mut response = String::new();
        browser.read_to_string(&mut response).unwrap();
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status}")),
            "{response}"
        );
    }
    assert!(login.succeeds());
    page
}
