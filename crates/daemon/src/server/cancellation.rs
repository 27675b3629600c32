//! Delivers a client's `cancel` to the requests that the client sent before it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
};

use diagnostics::lock;
use serde_json::Value;
use tokio::sync::watch;

/// The requests that one `cancel` selects. An absent field matches every request.
#[derive(Clone)]
pub(super) struct Selector {
    pub id: Option<Value>,
    pub workspace: Option<PathBuf>,
}

/// The unfinished lines of one connection, in their order of arrival.
#[derive(Default)]
pub(super) struct CancellationRegistry(Mutex<Vec<Weak<CancellationToken>>>);

/// The cancellations received after one line, which is a request or a batch.
pub(super) struct CancellationToken(watch::Sender<Vec<Selector>>);

impl CancellationRegistry {
    /// Registers the next line until the returned token is dropped.
    pub(super) fn register_line(&self) -> Arc<CancellationToken> {
        let token = Arc::new(CancellationToken(watch::Sender::default()));
        let mut tokens = lock(&self.0);
        tokens.retain(|token| token.strong_count() > 0);
        tokens.push(Arc::downgrade(&token));
        token
    }

    /// Applies `selector` to the lines before the line of `own_token`.
    pub(super) fn cancel_earlier(&self, own_token: &CancellationToken, selector: &Selector) {
        let tokens = lock(&self.0);
        let earlier_tokens =
            tokens.iter().take_while(|token| !std::ptr::eq(token.as_ptr(), own_token));
        for token in earlier_tokens.filter_map(Weak::upgrade) {
            token.0.send_modify(|selectors| selectors.push(selector.clone()));
        }
    }
}

impl CancellationToken {
    /// Resolves once the request `id` for `workspace` is cancelled.
    pub(super) async fn wait_for_cancellation(&self, id: Option<&Value>, workspace: &Path) {
        let is_match = |selector: &Selector| {
            selector.id.as_ref().is_none_or(|selected| Some(selected) == id)
                && selector.workspace.as_ref().is_none_or(|selected| selected == workspace)
        };
        let _ = self.0.subscribe().wait_for(|selectors| selectors.iter().any(is_match)).await;
    }
}
