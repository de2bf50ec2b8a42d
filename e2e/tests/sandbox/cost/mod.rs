//! What the services ask of the API server follows their own Jobs, and not the cluster's size.

mod filter;
mod idle;
mod start;
