//! Runs the pods of Kubernetes Jobs and counts them exactly once.
//!
//! Every decision is [`jobwright_core::Tracker`]'s. This crate connects it to the API server, the
//! bus and the clock.

mod causes;
mod metrics;
mod outbox;
mod pods;
mod requests;
mod service;
mod settings;
mod suspects;
mod traces;
mod version;
mod webhook;

use jobwright_runtime::Service;
pub use service::serve;
pub use settings::Settings;

/// What the runtime needs to know of this service.
pub const SERVICE: Service = Service {
    name: "job-tracker",
    about: "Runs the pods of Kubernetes Jobs and counts them exactly once",
    http_addr: "127.0.0.1:9461",
};
