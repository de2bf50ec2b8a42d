//! A collection's changes, through every failure.

mod audit;
mod connection;
mod health;
mod history;
mod list;
mod reflector;
#[cfg(test)]
pub(crate) mod tests;
mod vigil;

use std::{
    convert::Infallible,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

pub(crate) use health::WatchHealth;
use history::History;
use jobwright_model::{Change, Decoded, Uid, Versioned, meta::MetadataOnly};
use parking_lot::Mutex;
use reflector::Reflector;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::{JoinHandle, JoinSet},
};

use crate::{Api, Call, Resource};

/// Changes that wait for the consumer. Beyond it, the connection is not read.
const BACKLOG: usize = 256;

/// A change, and its share of the bytes that may wait.
type Waiting<T> = (Change<Decoded<T>>, OwnedSemaphorePermit);
type Output<T> = mpsc::Sender<Waiting<T>>;

/// Every change of a collection, in order: a list, then what happened since. The list is
/// consistent, unless it is the first and [may be cached](Call::starting_cached).
///
/// It resumes after a brief failure. It lists again when the server has forgotten where it was,
/// and whenever the cluster might have been restored meanwhile.
pub struct Watch<T> {
    changes: mpsc::Receiver<Waiting<T>>,
    /// Asks for a new list, and with an output, for it to go there.
    relists: mpsc::UnboundedSender<Option<Output<T>>>,
    task: JoinHandle<Infallible>,
    api: Api,
    list: Call,
    history: Arc<Mutex<History>>,
    audits: JoinSet<()>,
}

// It was released with these. What it shares with its tasks is never left half changed by a caller.
impl<T> std::panic::UnwindSafe for Watch<T> {}
impl<T> std::panic::RefUnwindSafe for Watch<T> {}

impl Watch<MetadataOnly> {
    /// Follows the metadata of all Namespaces.
    pub fn namespaces(api: &Api) -> Self {
        let list = Call::list(&Resource::NAMESPACES, "").metadata_only().needed_only_for_work();
        Self::start_checked(api, list, |namespace| &namespace.metadata.uid)
    }
}

impl<T: DeserializeOwned + Versioned + Send + 'static> Watch<T> {
    /// Follows the collection that a [`Call::list`] names, until dropped.
    pub fn start(api: &Api, list: Call) -> Self {
        Self::spawn(api, list, None)
    }

    /// Like [`Self::start`], but remembers each object's version by its `uid`, so that a list
    /// which shows an older one is known for a [`Rewind`](crate::Rewind).
    pub fn start_checked(api: &Api, list: Call, uid: fn(&T) -> &Uid) -> Self {
        Self::spawn(api, list, Some(uid))
    }

    fn spawn(api: &Api, list: Call, uid: Option<fn(&T) -> &Uid>) -> Self {
        let (output, changes) = mpsc::channel(BACKLOG);
        let (relists, orders) = mpsc::unbounded_channel();
        let history = Arc::<Mutex<History>>::default();
        let reflector = Reflector::new(api, list.clone(), uid, output, history.clone());
        let task = tokio::spawn(reflector.run(orders));
        Self { changes, relists, task, api: api.clone(), list, history, audits: JoinSet::new() }
    }

    /// Drops the changes that wait. The next one begins a list that is asked for after this call.
    pub fn relist(&mut self) {
        let (output, changes) = mpsc::channel(BACKLOG);
        self.changes = changes;
        // The task ends only with the runtime.
        let _ = self.relists.send(Some(output));
    }

    /// Lists beside the watch, and begins it again only if that shows that it skipped something.
    /// It is for a watch from [`Self::start_checked`]; any other seems to have skipped everything.
    pub fn audit(&mut self) {
        while self.audits.try_join_next().is_some() {}
        let gap = audit::finds_a_gap(self.api.clone(), self.list.clone(), self.history.clone());
        let relists = self.relists.clone();
        self.audits.spawn(async move {
            if gap.await {
                let _ = relists.send(None);
            }
        });
    }

    /// The next change. Cancelling the wait loses none.
    pub async fn next_decoded(&mut self) -> Change<Decoded<T>> {
        poll_fn(|context| self.poll_next_decoded(context)).await
    }

    /// [`Self::next_decoded`], for a caller that waits for any of several watches.
    pub fn poll_next_decoded(&mut self, context: &mut Context<'_>) -> Poll<Change<Decoded<T>>> {
        match self.changes.poll_recv(context) {
            Poll::Ready(Some((change, _))) => Poll::Ready(change),
            // The task ends only with the runtime.
            _ => Poll::Pending,
        }
    }

    /// The next change, if one is waiting.
    pub fn try_next_decoded(&mut self) -> Option<Change<Decoded<T>>> {
        self.changes.try_recv().ok().map(|(change, _)| change)
    }

    /// Like [`Self::next_decoded`], but skips undecodable objects. A list then seems to lack them.
    pub async fn next(&mut self) -> Change<T> {
        loop {
            if let Ok(change) = self.next_decoded().await.transpose() {
                return change;
            }
        }
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
