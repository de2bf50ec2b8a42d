//! A pod, reduced to what the controller reads.

mod cause;
mod events;
mod evidence;
mod object;
mod wire;

pub use cause::STOPPED;
pub use events::PodEvent;
pub use evidence::LOST;
pub use evidence::OWN_LIMITS;
pub use object::{
    Exit, Finalizers, GATE_MARK, GateMark, Gates, INDEX, IndexFailures, Labels, Owner, Phase, Pod,
    Restarts, Trouble, WATCHED_LABEL,
};
pub(crate) use object::{FAILURE_COUNT, IGNORED_COUNT};
