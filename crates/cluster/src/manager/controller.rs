//! What a service gives its [`Manager`](super::Manager).

use jiff::Timestamp;
use jobwright_model::{ApiError, Assignment};
use jobwright_runtime::Service;

use super::Dispatcher;
use crate::{Caches, RequestQueue};

/// A state machine, with the watches and subscriptions that feed it.
pub trait Controller: RequestQueue + Sized {
    /// The service that it is.
    const SERVICE: Service;
    /// The source that `kubectl describe` shows for its Events.
    const EVENT_SOURCE: &str = Self::SERVICE.name;
    /// See [`FairWindow::new`](crate::FairWindow::new).
    const PAUSED_ALONE: &[&str] = &[];

    /// What is kept of a request in flight, to tell which one a reply is for.
    type Sent: Send + 'static;
    /// The answer to a request that succeeded.
    type Reply: Send + 'static;

    /// Waits for one input and handles it. It is often cancelled, and must then lose nothing.
    fn receive(&mut self) -> impl Future<Output = ()>;
    /// Handles the inputs that have arrived meanwhile, so that no decision is made without them.
    fn receive_waiting(&mut self) {}
    /// Takes a new division of the work among the replicas.
    fn assign(&mut self, assignment: Assignment);
    /// How far the first lists have come. The replica has no share of the work before they end.
    fn caches(&self) -> Caches;
    /// Whether it has nothing to do and nothing to wait for. See [`Api::set_idle`](crate::Api::set_idle).
    fn is_idle(&self) -> bool;

    /// Fires the timers that are due, and says whether there may be a request.
    fn advance(&mut self, _now: Timestamp) -> bool {
        true
    }
    /// When the next timer fires.
    fn next_wake(&self, now: Timestamp) -> Option<Timestamp>;
    /// Carries out a request, usually by [`Dispatcher::start`].
    fn send(&mut self, request: Self::Request, dispatcher: &mut Dispatcher<Self>);
    /// Takes the outcome of a request. A write that failed without an answer may have been applied.
    fn on_reply(&mut self, sent: Self::Sent, reply: Result<Self::Reply, ApiError>);
    /// Passes on Events, messages and metrics. It is called before each wait, and after the last.
    fn flush(&mut self, concurrency_limit: usize);

    /// Begins a resync, or says that it cannot yet and is to be asked again.
    fn resync(&mut self) -> bool;
    /// The cluster has gone back in time: awaits `pause`, and then starts again with empty caches.
    /// The requests in flight get no reply, and [`Self::assign`] follows.
    fn restart(&mut self, pause: impl Future<Output = ()>) -> impl Future<Output = ()>;
}
