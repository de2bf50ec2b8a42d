//! The decisions of a Job controller, as pure functions of observed state and time.
