//! Requests that the broker answers, and that are safe to repeat after a reconnect.

use std::collections::BTreeMap;

use tokio::sync::oneshot;

use crate::failure::Failure;
use crate::ffi::Handle;

/// Makes a request with a session and a tag.
pub(crate) type Ask = Box<dyn Fn(Handle, usize) -> Result<(), Failure> + Send>;

pub(crate) struct Request {
    pub ask: Ask,
    pub answer: oneshot::Sender<Result<(), Failure>>,
}

#[derive(Default)]
pub(crate) struct Requests {
    unsent: Vec<Request>,
    /// By tag. Each try has a new one, so that no late answer is taken for a later try's.
    asked: BTreeMap<usize, Request>,
    last_tag: usize,
}

impl Requests {
    pub(crate) fn push(&mut self, request: Request) {
        self.unsent.push(request);
    }

    /// Sends those that somebody still waits for.
    pub(crate) fn send(&mut self, session: Handle) {
        for request in std::mem::take(&mut self.unsent) {
            if request.answer.is_closed() {
                continue;
            }
            self.last_tag += 1;
            let sent = (request.ask)(session, self.last_tag);
            self.asked.insert(self.last_tag, request);
            if sent.is_err() {
                self.answer(self.last_tag, sent);
            }
        }
    }

    pub(crate) fn answer(&mut self, tag: usize, outcome: Result<(), Failure>) {
        let Some(request) = self.asked.remove(&tag) else { return };
        match outcome {
            Err(failure) if failure.is_outage() => self.unsent.push(request),
            outcome => drop(request.answer.send(outcome)),
        }
    }

    /// The connection broke, and no answer will come to what was asked on it.
    pub(crate) fn ask_again(&mut self) {
        self.unsent.extend(std::mem::take(&mut self.asked).into_values());
    }
}
