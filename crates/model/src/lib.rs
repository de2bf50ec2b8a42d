//! Slim Kubernetes records, index sets and annotation policies, free of I/O.
