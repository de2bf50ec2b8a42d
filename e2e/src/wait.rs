//! Waiting on conditions, and failing with a reason.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

/// How long a wait lasts before it fails. Generous, since only a failing test spends it.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// So many seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// So many milliseconds.
pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Repeats `probe` until it gives a value. Its error says what it saw instead, for the failure message.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Result<T, String>) -> T {
    eventually_within(PATIENCE, what, probe).await
}

/// [`eventually`] with another time limit.
pub async fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<T, String>,
) -> T {
    let started = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(seen) => {
                assert!(started.elapsed() < limit, "waited {limit:?} for {what}; last saw: {seen}");
            }
        }
        // Quick at first, and then easy on the API server that all tests share.
        tokio::time::sleep((started.elapsed() / 3).clamp(millis(15), millis(250))).await;
    }
}

/// Fails as soon as `probe` does during `period`. For things that must not happen.
pub async fn throughout(
    period: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<(), String>,
) {
    let started = Instant::now();
    loop {
        let last = started.elapsed() >= period;
        if let Err(seen) = probe().await {
            panic!("expected {what} for {period:?}, but after {:?} saw: {seen}", started.elapsed());
        }
        if last {
            return;
        }
        tokio::time::sleep(millis(200)).await;
    }
}

/// `expect` with the error's own words and causes in place of its debug form.
pub trait Must<T> {
    /// The value, or a panic that says "cannot `what`".
    fn must(self, what: &str) -> T;
}

impl<T, E: Display> Must<T> for Result<T, E> {
    #[track_caller]
    fn must(self, what: &str) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("cannot {what}: {error:#}"),
        }
    }
}
