//! The sandbox's own parts do what the other tests rely on.

mod node;
mod proxy;
mod servers;
