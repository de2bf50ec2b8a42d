//! The kubectl plugin: explain, watch, history and doctor.
