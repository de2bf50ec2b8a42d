//! Jobwright's use of NATS: typed publish and subscribe, and the ledger.
