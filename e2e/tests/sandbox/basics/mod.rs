//! Jobs run from creation to deletion, and what every service has in common.

/// Runs each named `async fn(Lane)` as a test in scope `claimed` and as one in scope `all`.
macro_rules! in_both_scopes {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn claimed() {
                super::$test(jobwright_e2e::Lane::claimed().start().await).await;
            }

            #[tokio::test]
            async fn all() {
                super::$test(jobwright_e2e::Lane::all().start().await).await;
            }
        }
    )+};
}

mod backoff;
mod cache;
mod counting;
mod deletion;
mod finished_once;
mod kinds;
mod services;
