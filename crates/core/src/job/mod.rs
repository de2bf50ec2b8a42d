//! A Job, reduced to what the controller reads.

mod new_pod;
mod object;
mod policies;
mod scheduling;
mod selector;
mod spec;
mod status;
mod template;

pub use new_pod::NewPod;
pub(crate) use new_pod::{PodEdit, owner_reference};
pub use object::{Job, KUEUE_PREFIX, RETRY_OF, RETRY_OF_UID, UNRECORDED};
pub use policies::{Action, FailurePolicy, Match, SuccessPolicy};
pub(crate) use scheduling::GROUP_TEMPLATE;
pub use selector::Selector;
pub use spec::Spec;
pub use status::{Condition, ConditionType, Status, Uncounted};
pub use template::Template;
