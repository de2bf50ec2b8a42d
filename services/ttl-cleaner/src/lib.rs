//! Deletes finished Jobs when their time to live runs out.
