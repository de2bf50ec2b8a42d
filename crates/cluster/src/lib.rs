//! Jobwright's use of the Kubernetes API: paced requests, watches, Leases and Events.
