//! Looking at a queue's messages, which stay on it.

use connector_core::{Error, Result};
use solace_session::{BindOptions, Flow, Inbox, Session};

pub(crate) async fn start<I: Inbox>(session: &Session, queue: &str, inbox: I) -> Result<Flow<I>> {
    let mut browsing = BindOptions::default();
    browsing.browses = true;
    session.bind_with(queue, &browsing, inbox).await
}

/// Whether a reconnect or a rebind cut a browser off. It should then [`start`] again on the same
/// session, which waits for the broker as long as `reconnectRetries` allows.
pub(crate) fn was_cut_off(error: &Error) -> bool {
    error.code() == "BROWSE_INTERRUPTED"
}
