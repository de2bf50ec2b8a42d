//! One suite, two controllers.
//!
//! Each scenario is a function of a lane, and runs as three tests: `builtin` against the real
//! kube-controller-manager, and `claimed` and `all` against Jobwright in those scopes. The
//! controllers order their writes differently, so scenarios look at settled states only.

/// Makes the three tests of each scenario. The compiler reports a scenario left out as unused.
macro_rules! on_both {
    ($start:path => $($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use super::*;

            #[tokio::test]
            async fn builtin() {
                Box::pin($scenario(&$start(Driver::Builtin).await)).await;
            }

            #[tokio::test]
            async fn claimed() {
                Box::pin($scenario(&$start(Driver::Claimed).await)).await;
            }

            #[tokio::test]
            async fn all() {
                Box::pin($scenario(&$start(Driver::All).await)).await;
            }
        }
    )+};
    ($($scenario:ident),+ $(,)?) => {
        on_both!(crate::parity::support::shared => $($scenario),+);
    };
}

mod construction;
mod counts;
mod deadline;
mod differences;
mod events;
mod failure_policy;
mod generated;
mod handover;
mod indexed;
mod metrics;
mod neighbours;
mod ownership;
mod per_index;
mod refusals;
mod replacement;
mod retries;
mod scaling;
mod success_policy;
pub mod support;
mod suspension;
mod unsupported;
