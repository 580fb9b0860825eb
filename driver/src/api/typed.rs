//! Lists, calls and handlers in rmcp's types. None of this needs a tokio runtime.

use std::sync::{Arc, Mutex};

use async_channel::unbounded;
use mcpool_core::message::Text;
use mcpool_core::router::ListKind;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ElicitRequestParams, ElicitResult,
    GetPromptRequestParams, GetPromptResult, ProgressNotificationParam, Prompt,
    ReadResourceRequestParams, ReadResourceResult, Resource, Tool,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::asks::{Handler, Reply};
use super::call::Call;
use super::mailbox::{Slot, TOKEN_PREFIX, Update};
use super::{CallError, Lease, RawJson, SessionOptions};
use crate::lock;

impl Lease {
    /// The tools that pass the lease's filter, as they are now. An ended lease has none.
    ///
    /// This asks the server nothing: the pool fetches a list again when the server announces a
    /// change, and after a reconnect. An item that rmcp cannot read is logged and left out.
    pub fn tools(&self) -> Vec<Tool> {
        self.list(ListKind::Tools)
    }

    /// The prompts that pass the lease's filter, kept current like [`tools`](Self::tools).
    pub fn prompts(&self) -> Vec<Prompt> {
        self.list(ListKind::Prompts)
    }

    /// The server's resources, kept current like [`tools`](Self::tools).
    pub fn resources(&self) -> Vec<Resource> {
        self.list(ListKind::Resources)
    }

    /// Calls a tool. The config's `timeout` applies, and dropping the future cancels the call.
    pub async fn call_tool(
        &self,
        params: CallToolRequestParams,
    ) -> Result<CallToolResult, CallError> {
        self.call_typed("tools/call", params).await
    }

    /// Like [`call_tool`](Self::call_tool), and runs `on_progress` in the caller's task for each
    /// progress notice, in order and before the result.
    pub async fn call_tool_with_progress(
        &self,
        params: CallToolRequestParams,
        on_progress: impl FnMut(ProgressNotificationParam),
    ) -> Result<CallToolResult, CallError> {
        let on_progress = Mutex::new(on_progress);
        let attempt = |params| self.follow(params, &on_progress);
        self.decode(&self.in_rounds(encode(&params), attempt).await?)
    }

    async fn follow(
        &self,
        params: Text,
        on_progress: &Mutex<impl FnMut(ProgressNotificationParam)>,
    ) -> Result<RawJson, CallError> {
        let (follower, updates) = unbounded();
        let call = Call::new(self, Slot::Followed(follower))?;
        let mut params: Value = serde_json::from_str(&params).expect("typed params are an object");
        params["_meta"]["progressToken"] = format!("{TOKEN_PREFIX}{}", call.id).into();
        self.send_request(call.id, "tools/call", &params.to_string())?;
        loop {
            match updates.recv().await.expect("every call is answered").1 {
                Update::Progress(notice) => self
                    .decode_or_log(notice.body())
                    .into_iter()
                    .for_each(&mut *lock(on_progress)),
                Update::Done(answer) => return self.result_of(answer),
            }
        }
    }

    /// Gets a prompt, with the timeout and cancelling of [`call_tool`](Self::call_tool).
    pub async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
    ) -> Result<GetPromptResult, CallError> {
        self.call_typed("prompts/get", params).await
    }

    /// Reads a resource, with the timeout and cancelling of [`call_tool`](Self::call_tool).
    pub async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
    ) -> Result<ReadResourceResult, CallError> {
        self.call_typed("resources/read", params).await
    }

    async fn call_typed<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, CallError> {
        let attempt = |params: Text| async move { self.call_raw(method, &params).await };
        self.decode(&self.in_rounds(encode(&params), attempt).await?)
    }

    fn list<T: DeserializeOwned>(&self, kind: ListKind) -> Vec<T> {
        let listing = self.inspect(|hub, client| hub.listing(client, kind).cloned());
        let filter = self.view().filter;
        let items = listing.iter().flat_map(|listing| listing.items(&filter));
        items.filter_map(|item| self.decode_or_log(item)).collect()
    }

    /// serde's own message can quote the server's text, so only its place is given.
    fn decode<T: DeserializeOwned>(&self, json: &str) -> Result<T, CallError> {
        serde_json::from_str(json).map_err(|error| {
            CallError::BadReply(format!(
                "MCP server {:?} sent what is no {} (at byte {}). `call_raw` gives it as it is",
                self.name(),
                std::any::type_name::<T>(),
                error.column(),
            ))
        })
    }

    fn decode_or_log<T: DeserializeOwned>(&self, json: &str) -> Option<T> {
        self.decode(json)
            .inspect_err(|error| tracing::warn!(target: "mcpool", "{error}"))
            .ok()
    }
}

impl SessionOptions {
    /// Answers sampling requests. `handler` gets the name of the server that asks.
    ///
    /// It runs in a task of its own, which is dropped if the request is withdrawn or the lease
    /// ends. It must not hold its own session, which would then be released only explicitly.
    #[expect(deprecated, reason = "servers of the handshake era use sampling")]
    pub fn on_sampling<F>(
        self,
        handler: impl Fn(&str, rmcp::model::CreateMessageRequestParams) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<rmcp::model::CreateMessageResult, ErrorData>> + Send + 'static,
    {
        self.on("sampling/createMessage", r#""sampling":{}"#, handler)
    }

    /// Answers requests to fill in a form, as [`on_sampling`](Self::on_sampling) does its own.
    pub fn on_elicitation<F>(
        self,
        handler: impl Fn(&str, ElicitRequestParams) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<ElicitResult, ErrorData>> + Send + 'static,
    {
        self.on("elicitation/create", r#""elicitation":{}"#, handler)
    }

    fn on<P: DeserializeOwned, R: Serialize, F>(
        mut self,
        method: &'static str,
        capability: &'static str,
        handler: impl Fn(&str, P) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R, ErrorData>> + Send + 'static,
    {
        let handle = Arc::new(move |server: &str, params: &str| -> Reply {
            let reply = serde_json::from_str(params)
                .map(|params| handler(server, params))
                .map_err(|error| ErrorData::invalid_params(error.to_string(), None));
            Box::pin(async move {
                let result = async { reply?.await }.await;
                result.map(|it| encode(&it)).map_err(|it| encode(&it))
            })
        });
        let handler = Handler { capability, handle };
        self.handlers.0.insert(method, handler);
        self
    }
}

pub(super) fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("rmcp's models are plain data")
}
