//! The body of a reply, taken piece by piece.

use std::time::Duration;

use http_body_util::BodyExt;
use jobwright_model::ApiError;
use kube::client::Body;
use tokio::time::timeout;

use crate::api::broken;

/// The least that is read at a time.
const BATCH: usize = 128 * 1024;
/// Many times the largest object that etcd stores.
const LONGEST_PIECE: usize = 64 << 20;

/// A piece and its length in bytes, or `None` if it has not all arrived.
pub(super) type Parsed<T> = Result<Option<(T, usize)>, ApiError>;

/// Holds little more than the piece that is being read, however long the reply is.
pub(super) struct Incoming {
    body: Body,
    /// How long the next bytes may take.
    patience: Duration,
    buffer: Vec<u8>,
    taken: usize,
}

impl Incoming {
    pub(super) fn new(body: Body, patience: Duration) -> Self {
        Self { body, patience, buffer: Vec::new(), taken: 0 }
    }

    /// Reads until `parse` finds its piece whole.
    pub(super) async fn take<T>(
        &mut self,
        mut parse: impl FnMut(&[u8]) -> Parsed<T>,
    ) -> Result<(T, usize), ApiError> {
        loop {
            if let Some((piece, length)) = parse(&self.buffer[self.taken..])? {
                self.taken += length;
                return Ok((piece, length));
            }
            if !self.refill().await? {
                return Err(ApiError::no_answer("the list breaks off"));
            }
        }
    }

    /// Reads to the end, which checks the compression's sum and frees the connection.
    pub(super) async fn finish(&mut self) -> Result<(), ApiError> {
        loop {
            self.taken = self.buffer.len();
            if !self.refill().await? {
                return Ok(());
            }
        }
    }

    /// Tells whether more came. It doubles what is held, so that a large piece is tried few times.
    async fn refill(&mut self) -> Result<bool, ApiError> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let held = self.buffer.len();
        if held > LONGEST_PIECE {
            return Err(ApiError::no_answer("the list holds an object of over 64 MiB"));
        }
        // Compressed bytes can keep coming without any wait, and the thread has other work.
        tokio::task::yield_now().await;
        while self.buffer.len() < BATCH.max(2 * held) {
            let stalled =
                |_| ApiError::no_answer(format!("the list stalled for {:?}", self.patience));
            let frame = timeout(self.patience, self.body.frame()).await.map_err(stalled)?;
            let Some(frame) = frame.transpose().map_err(|error| broken(&error))? else { break };
            self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        Ok(self.buffer.len() > held)
    }
}
