//! The tracker: it routes what the watches, the bus and replies say to the Jobs concerned, queues
//! those, and reconciles the ones in this replica's share.

mod coverage;
mod jobs;
mod namespaces;
mod new_jobs;
mod pods;
mod queue;
mod requests;
mod resync;
mod state;
mod undecodable;
mod watches;

pub use coverage::{SharedWatch, WatchOrder};
pub use state::{Gauges, Tracker};
pub use watches::Stray;
