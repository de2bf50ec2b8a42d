//! The decisions of a Job controller, as pure functions of observed state and time.
//!
//! [`Tracker`] is the whole of job-tracker but its sockets. It is told what watches and the bus
//! say and what time it is, and is asked for the next [`Request`] whenever one may be sent, so
//! every decision rests on the freshest facts.
//!
//! Each layer imports only those below it:
//!
//! ```text
//! tracker     routes changes and replies to Jobs; the queue; which Jobs are this replica's
//! reconcile   one Job's lifecycle: its requests in flight, its timers, what is stale
//! cache       Jobs and pods, never older than before and never revived
//! decide      pure functions: a pod's role, the verdict, the next status, the next pod
//! job, pod    the objects, reduced to what is read
//! state, lessons, remedies, naming    what is stored on them
//! ```
//!
//! One rule makes it safe to crash anywhere: while a Job runs, an ended pod keeps its finalizer,
//! and no pod is replaced or scaled away, until a status write that calls for it has been
//! accepted. That write is conditional on the Job's version.

mod cache;
mod compat;
mod config;
pub mod decide;
mod decision;
pub mod job;
pub mod lessons;
pub mod naming;
mod notice;
pub mod pod;
mod reconcile;
pub mod remedies;
mod request;
pub mod resources;
pub mod state;
mod tracker;

pub use config::Config;
pub use decide::verdict::deadline;
pub use decision::Decision;
pub use job::Job;
pub use notice::{Count, CreationReason, Incident, Notice, SyncAction};
pub use pod::Pod;
pub use reconcile::context::Timer;
pub use request::{Addendum, PodChange, PodPatch, Reply, Request, RequestId, StatusWrite};
pub use tracker::{Gauges, SharedWatch, Stray, Tracker, WatchOrder};
