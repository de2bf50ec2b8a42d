//! One Job's lifecycle: it turns the decisions into requests, one at a time, and takes the replies.
//!
//! Start at `entry`, which has the way in for every input. `lifecycle` names the stages, `stale`
//! says what each input puts out of date, and `running` chooses a running Job's next request.

mod adoption;
pub(crate) mod context;
mod creator;
pub(crate) mod entry;
pub(crate) mod fallback;
mod finishing;
mod large_template;
pub(crate) mod lifecycle;
mod pod_writes;
mod publication;
pub(crate) mod refusals;
mod replies;
pub(crate) mod retries;
pub(crate) mod run;
mod running;
mod single_flight;
pub(crate) mod stale;
mod status_writer;
pub(crate) mod step;
