//! Runs the pods of Kubernetes Jobs and counts them exactly once.
