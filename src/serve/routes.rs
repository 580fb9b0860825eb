//! Takes each request past the guard to its route.

use std::borrow::Cow;
use std::sync::Arc;

use hyper::Method;
use hyper::body::Incoming;
use hyper::header::{ALLOW, HeaderValue};
use mcpool_core::Name;
use mcpool_core::front::Refusal;
use percent_encoding::percent_decode_str;

use super::body::{self, JSON, Reply};
use super::connection::Connection;
use super::{Site, mcp, metrics, workspace};

pub type Request = hyper::Request<Incoming>;

pub async fn answer(site: &Site, connection: &Arc<Connection>, request: Request) -> Reply {
    let routed = route(site, connection, request).await;
    routed.unwrap_or_else(|refusal| body::refuse(&refusal))
}

async fn route(
    site: &Site,
    connection: &Arc<Connection>,
    request: Request,
) -> Result<Reply, Refusal> {
    site.guard.check_site(request.headers(), connection.local)?;
    let path = request.uri().path();
    if path != "/healthz" {
        site.guard.check_token(request.headers())?;
        connection.note_use();
    }
    if let Some(name) = path.strip_prefix("/mcp/") {
        let name = decode(name);
        return mcp::answer(site, connection, name, request).await;
    }
    if let Some(name) =
        (path.strip_prefix("/workspace/mcp/")).and_then(|it| it.strip_suffix("/restart"))
    {
        if request.method() != Method::POST {
            return Ok(wrong_method("POST"));
        }
        let _busy = connection.busy();
        return workspace::restart(site, decode(name), request.uri().query()).await;
    }
    let read: fn(&Site) -> Reply = match path {
        "/healthz" => |_| body::whole(200, JSON, r#"{"status":"ok"}"#.into()),
        "/capabilities" => workspace::capabilities,
        "/workspace/mcp" => workspace::status,
        "/metrics" => metrics::report,
        _ => {
            return Err(Refusal::new(
                404,
                "there is no such route. A server is at /mcp/NAME",
            ));
        }
    };
    Ok(match *request.method() {
        Method::GET | Method::HEAD => read(site),
        _ => wrong_method("GET, HEAD"),
    })
}

pub fn wrong_method(allowed: &'static str) -> Reply {
    let mut reply = body::refuse(&Refusal::new(405, format!("this takes only {allowed}")));
    (reply.headers_mut()).insert(ALLOW, HeaderValue::from_static(allowed));
    reply
}

fn decode(segment: &str) -> Name {
    let name: Cow<'_, str> = percent_decode_str(segment).decode_utf8_lossy();
    name.into()
}
