//! The typed messages that Jobwright's services exchange over NATS.
