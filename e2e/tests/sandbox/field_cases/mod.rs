//! Ways in which Job controllers have failed their users, each reduced to a small case.
//!
//! The cases about TTLs are with the cleaner's tests.

mod creates;
mod deletions;
mod records;
mod timing;

use std::time::Duration;

use jobwright_e2e::*;

/// Watches for `period`, and demands that the selected requests come no more than `most` times.
async fn expect_paced(lane: &Lane, requests: &Match, period: Duration, most: usize) {
    let before = lane.proxy.log(requests).len();
    throughout(period, &format!("{most} tries at most"), async || {
        let tries = lane.proxy.log(requests).len() - before;
        (tries <= most).then_some(()).ok_or_else(|| format!("{tries} tries"))
    })
    .await;
}
