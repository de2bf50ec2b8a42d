//! The cached Jobs and pods. They are fed by watches and by replies, in any order, and yet no
//! object goes back to an older version, or back to life.

mod horizon;
mod job_pods;
mod key;
mod orphans;
mod store;

pub(crate) use horizon::Horizon;
pub(crate) use job_pods::JobPods;
pub(crate) use key::Key;
pub(crate) use store::{Admission, Cache, Entry, Source};
