//! In the stateless era a server's questions come back in a call's result, and the call is made
//! again with the answers. A typed call does that with its session's handlers and roots.

use std::collections::BTreeMap;

use mcpool_core::Roots;
use mcpool_core::message::Text;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{CallError, Lease, RawJson};
use crate::lock;

/// A server that still has questions after this many rounds is going in circles.
const MAX_ROUNDS: usize = 32;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interim<'a> {
    result_type: &'a str,
    #[serde(default, borrow)]
    input_requests: BTreeMap<String, Question<'a>>,
    request_state: Option<String>,
}

#[derive(Deserialize)]
struct Question<'a> {
    method: String,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

impl Lease {
    /// Makes `attempt` with `params`, and again with answers until the result is final.
    pub(super) async fn in_rounds<F: Future<Output = Result<RawJson, CallError>>>(
        &self,
        params: String,
        mut attempt: impl FnMut(Text) -> F,
    ) -> Result<RawJson, CallError> {
        let mut params = Text::from(params);
        for _ in 0..MAX_ROUNDS {
            let result = attempt(params.clone()).await?;
            // The search spares an ordinary result a second parse.
            let interim = result
                .contains("input_required")
                .then(|| serde_json::from_str::<Interim>(&result).ok());
            let Some(interim) = interim
                .flatten()
                .filter(|it| it.result_type == "input_required")
            else {
                return Ok(result);
            };
            let mut answers = Map::new();
            for (key, question) in interim.input_requests {
                answers.insert(key, self.answer(&question).await?);
            }
            let mut retry: Map<_, _> =
                serde_json::from_str(&params).expect("typed params are an object");
            retry.insert("inputResponses".into(), answers.into());
            retry.remove("requestState");
            retry.extend(
                interim
                    .request_state
                    .map(|state| ("requestState".into(), state.into())),
            );
            params = Value::from(retry).to_string().into();
        }
        Err(self.unanswerable(&format!("still has questions after {MAX_ROUNDS} rounds")))
    }

    async fn answer(&self, question: &Question<'_>) -> Result<Value, CallError> {
        let method = question.method.as_str();
        // The session is not held while a handler waits, so it can still be dropped.
        let (roots, handler) = {
            let session = self.session().ok_or(CallError::Released)?;
            let handler = session
                .handlers
                .as_ref()
                .and_then(|handlers| handlers.0.get(method).cloned());
            (lock(&session.held).profile.roots.clone(), handler)
        };
        let answer = match (method, roots, handler) {
            ("roots/list", Roots::Known(roots), _) => format!(r#"{{"roots":{roots}}}"#),
            (_, _, Some(handler)) => {
                (handler.handle)(self.name(), question.params.map_or("{}", RawValue::get))
                    .await
                    .map_err(|error| {
                        self.unanswerable(&format!(
                            "asked {method:?}, and the handler failed: {error}"
                        ))
                    })?
            }
            _ => {
                return Err(self.unanswerable(&format!(
                    "asked {method:?}, for which the session has no handler"
                )));
            }
        };
        Ok(serde_json::from_str(&answer).expect("an answer is JSON"))
    }

    fn unanswerable(&self, why: &str) -> CallError {
        CallError::BadReply(format!("MCP server {:?} {why}", self.name()))
    }
}
