//! One request to watch, and the lines of its reply.

use std::io::BufRead;

use http_body_util::BodyExt;
use jobwright_model::{ApiError, Version};
use kube::client::Body;
use tokio::time::{Instant, timeout};

use super::{
    reflector::WatchError,
    vigil::{SILENCE, Term, Vigil},
};
use crate::{Api, Call, api::broken};

/// How much of a watch is held while a list is read.
const LONGEST_READ_AHEAD: usize = 64 << 20;
/// A buffer that has grown beyond this is given back.
const USUAL_BUFFER: usize = 256 * 1024;

pub(super) struct Connection {
    body: Body,
    buffer: Vec<u8>,
    /// How much of that has been given out, and how much is known to have no further newline.
    taken: usize,
    searched: usize,
    pub(super) began: Instant,
    pub(super) vigil: Vigil,
}

impl Connection {
    pub(super) async fn open(
        api: &Api,
        list: &Call,
        from: Version,
        term: Term,
    ) -> Result<Self, WatchError> {
        let (began, seconds) = (Instant::now(), term.length().as_secs().to_string());
        let call = list.clone().watch_from(from).query("timeoutSeconds", &seconds);
        let body = timeout(SILENCE, api.stream(call)).await.map_err(|_| WatchError::Silent)??;
        let vigil = Vigil::new(term, Instant::now());
        Ok(Self { body, buffer: Vec::new(), taken: 0, searched: 0, began, vigil })
    }

    /// The next whole line among the bytes that have arrived.
    pub(super) fn line(&mut self) -> Option<&[u8]> {
        // On a slice this is a fast search, and cannot fail.
        self.searched += (&self.buffer[self.searched..]).skip_until(b'\n').unwrap_or_default();
        let line = Some(&self.buffer[self.taken..self.searched]).filter(|it| it.ends_with(b"\n"));
        line.inspect(|_| self.taken = self.searched)
    }

    /// Waits for more bytes, and tells whether any came before the end. Cancelling it loses none.
    pub(super) async fn fill(&mut self) -> Result<bool, ApiError> {
        if self.taken > 0 {
            self.buffer.drain(..self.taken);
            self.buffer.shrink_to(USUAL_BUFFER);
            self.searched -= std::mem::take(&mut self.taken);
        }
        let frame = self.body.frame().await.transpose().map_err(|error| broken(&error))?;
        let data = frame.map(|frame| frame.into_data().unwrap_or_default());
        Ok(data.inspect(|data| self.buffer.extend_from_slice(data)).is_some())
    }

    /// Keeps reading, so that the server does not drop us, until cancelled.
    pub(super) async fn read_ahead(&mut self) -> std::convert::Infallible {
        while self.buffer.len() < LONGEST_READ_AHEAD && self.fill().await == Ok(true) {}
        std::future::pending().await
    }
}
