//! rmcp clients on the pool, and rmcp servers inside the host.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_compat::Compat;
use mcpool_smol::{ServerConfig, Transport};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResponse, CallToolResult, ClientConfig,
    ElicitRequestParams, ElicitResult, ProgressNotificationParam,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use smol::channel::{Sender, unbounded};

use crate::calls::params;
use crate::fixture::{TOOLS, wait_until};
use crate::world::*;

on_both_runtimes![
    rmcp_clients_use_a_lease_beside_its_own_calls,
    an_rmcp_client_on_a_lease_hears_progress_and_changes_and_can_cancel,
    a_client_with_its_own_handlers_connects_through_its_session,
    an_rmcp_client_needs_no_change_for_a_stateless_server,
    an_sdk_server_is_never_shared,
    an_sdk_server_that_is_missing_or_panics_fails_its_start,
];

#[track_caller]
fn with_tokio<T>(future: impl Future<Output = T>) -> T {
    wait(Compat::new(future))
}

#[derive(Default)]
pub struct Counter {
    calls: AtomicU64,
    /// Lets a test count the servers that are alive.
    _alive: Arc<()>,
}

impl ServerHandler for Counter {
    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let calls = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(CallToolResult::structured(json!({"calls": calls})).into())
    }
}

pub fn sdk_config() -> ServerConfig {
    serde_json::from_str(r#"{"type":"sdk"}"#).unwrap()
}

struct Listener(Sender<Value>);

impl ClientHandler for Listener {
    async fn on_progress(&self, it: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.0.try_send(json!(it)).unwrap();
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.try_send(json!("changed")).unwrap();
    }
}

struct Decliner;

impl ClientHandler for Decliner {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities.elicitation = Some(Default::default());
        config
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        Ok(serde_json::from_value(json!({"action": "decline"})).unwrap())
    }
}

fn an_rmcp_client_needs_no_change_for_a_stateless_server(world: &World) {
    let pool = world.pool();
    let (_session, lease) = join(&pool, "echo", &world.config(&["--eras=stateless"]));
    let client = with_tokio(().serve(lease.transport())).unwrap();
    assert!(client.peer_info().unwrap().capabilities.tools.is_some());
    assert_eq!(
        with_tokio(client.list_all_tools()).unwrap().len(),
        TOOLS.len()
    );
    let result = with_tokio(client.call_tool(params("echo", json!({"n": 1})))).unwrap();
    assert_eq!(result.structured_content, Some(json!({"n": 1})));
}

fn rmcp_clients_use_a_lease_beside_its_own_calls(world: &World) {
    let pool = world.builder().kill_switch(true).build();
    let config = world.config_with(json!({"excludeTools": ["big"]}));
    let (_session, lease) = join(&pool, "echo", &config);
    let own = begin(tool(&lease, "echo", json!({"gate": "go"})));
    let clients = [(); 2].map(|()| with_tokio(().serve(lease.transport())).unwrap());
    let tools = with_tokio(clients[0].list_all_tools()).unwrap();
    assert_eq!(tools.len(), TOOLS.len() - 1);
    let tags = [0, 1].map(|client| json!({"gate": "go", "client": client}));
    let calls = [0, 1].map(|at| {
        begin(Compat::new(
            clients[at].call_tool(params("echo", tags[at].clone())),
        ))
    });
    world.await_received("tools/call", 3);
    world.open("go");
    assert_eq!(
        calls.map(|call| wait(call).unwrap().structured_content.unwrap()),
        tags
    );
    assert_eq!(wait(own).unwrap(), json!({"gate": "go"}));
    assert_eq!(world.journal().received("initialize").len(), 1);
    lease.release();
    for client in clients {
        with_tokio(client.waiting()).unwrap();
    }
}

fn an_rmcp_client_on_a_lease_hears_progress_and_changes_and_can_cancel(world: &World) {
    let (pool, (hear, heard)) = (world.pool(), unbounded());
    let (_session, lease) = join(&pool, "echo", &world.config(&[]));
    let client = with_tokio(Listener(hear).serve(lease.transport())).unwrap();
    let request = CallToolRequest::new(params("progress", json!({"linger": "never"})));
    let call = client.send_cancellable_request(request.into(), PeerRequestOptions::no_options());
    let call = with_tokio(call).unwrap();
    assert_eq!(
        wait(heard.recv()).unwrap()["progressToken"],
        json!(call.progress_token)
    );
    with_tokio(call.cancel(None)).unwrap();
    let cancel = world.await_received("notifications/cancelled", 1).remove(0);
    assert_eq!(
        cancel["params"]["requestId"],
        world.journal().received("tools/call")[0]["id"]
    );
    with_tokio(client.call_tool(params("add_tool", json!({"name": "new"})))).unwrap();
    assert_eq!(wait(heard.recv()).unwrap(), "changed");
}

fn a_client_with_its_own_handlers_connects_through_its_session(world: &World) {
    let (pool, config) = (world.pool(), world.config(&[]));
    let (session, lease) = join(&pool, "echo", &config);
    let refusal = with_tokio(Decliner.serve(lease.transport())).err().unwrap();
    assert!(
        refusal.to_string().contains("Session::transport"),
        "{refusal}"
    );
    let plain = with_tokio(().serve(session.transport("echo", &config))).unwrap();
    let answer = with_tokio(plain.call_tool(params("whoami", json!({})))).unwrap();
    assert_eq!(
        answer.structured_content.unwrap()["pid"],
        server(&lease).pid
    );

    let client = with_tokio(Decliner.serve(session.transport("asks", &config))).unwrap();
    let form = json!({"message": "?", "requestedSchema": {"type": "object", "properties": {}}});
    let ask = params(
        "ask",
        json!({"method": "elicitation/create", "params": form}),
    );
    let answer = with_tokio(client.call_tool(ask))
        .unwrap()
        .structured_content;
    assert_eq!(answer.unwrap()["result"]["action"], "decline");
    with_tokio(client.cancel()).unwrap();
    wait_until("the release", || entries(&pool, "asks").is_empty());
    session.release_session();
    with_tokio(plain.waiting()).unwrap();
}

fn an_sdk_server_is_never_shared(world: &World) {
    let alive = Arc::new(());
    let token = Arc::downgrade(&alive);
    let make = move || Counter {
        _alive: token.upgrade().unwrap(),
        ..Counter::default()
    };
    let builder = world.builder().pooled_transports([Transport::Sdk]);
    let pool = builder
        .drain_delay(HOUR)
        .sdk_server("counter", make)
        .build();
    let [a, b] = [(); 2].map(|()| join(&pool, "counter", &sdk_config()));
    // Together the calls are more than may wait for one server.
    let count = |lease| {
        wait(tool(lease, "count", json!({"pad": "x".repeat(600_000)}))).unwrap()["calls"].take()
    };
    assert_eq!([&a.1, &a.1, &b.1, &a.1].map(count), [1, 2, 1, 3]);
    assert!(a.1.tools().is_empty());
    assert_eq!(
        (pool.snapshot().total, pool.snapshot().subprocess_count),
        (2, 0)
    );
    assert!(wait(pool.restart_by_name("counter", Some(0))).restarted());
    assert_eq!([&a.1, &b.1].map(count), [1, 2]);
    drop(a);
    wait_until("one server to go", || Arc::strong_count(&alive) == 2);
    drop(pool);
    wait_until("the other to go", || Arc::strong_count(&alive) == 1);
}

fn an_sdk_server_that_is_missing_or_panics_fails_its_start(world: &World) {
    let panics = || -> Counter { std::panic::resume_unwind(Box::new(())) };
    let pool = world.builder().sdk_server("panics", panics).build();
    for (name, why) in [("missing", "Builder::sdk_server"), ("panics", "panicked")] {
        let error = wait(pool.session().acquire(name, &sdk_config())).unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
    await_empty(world, &pool);
}
