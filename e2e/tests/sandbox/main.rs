//! End-to-end tests on the sandbox. They are one program so that they share control planes.
#![allow(clippy::unwrap_used, reason = "helpers fail their test by panicking, as the tests do")]

mod adoption;
mod archive;
mod basics;
mod bus;
mod clients;
mod console;
mod cost;
mod faults;
mod field_cases;
mod harness;
mod notifier;
mod operation;
mod parity;
mod plugin;
mod policies;
mod ttl;

/// For the tests' own TLS clients and servers.
fn crypto() -> std::sync::Arc<tokio_rustls::rustls::crypto::CryptoProvider> {
    #[allow(deprecated, reason = "ring is the workspace's one provider")]
    tokio_rustls::rustls::crypto::ring::default_provider().into()
}
