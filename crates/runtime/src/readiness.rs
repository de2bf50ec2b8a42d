//! The named checks behind `/readyz`.

use std::{fmt::Write, sync::Arc};

use parking_lot::Mutex;

struct Check {
    name: &'static str,
    failure: &'static str,
    passes: Box<dyn Fn() -> bool + Send>,
}

/// The conditions under which a service is ready.
///
/// A service without checks counts as still starting. Add them all with no `await` in between,
/// so that no probe sees only some.
#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<Vec<Check>>>);

impl Readiness {
    /// Adds a check. While `passes` says no, `/readyz` answers 503 with `name: failure`.
    pub fn check(
        &self,
        name: &'static str,
        failure: &'static str,
        passes: impl Fn() -> bool + Send + 'static,
    ) {
        self.0.lock().push(Check { name, failure, passes: Box::new(passes) });
    }

    /// One line per check, as an error if any fails.
    pub(crate) fn report(&self) -> Result<String, String> {
        let checks = self.0.lock();
        if checks.is_empty() {
            return Err("starting\n".into());
        }
        let mut ready = true;
        let mut text = String::new();
        for check in checks.iter() {
            let passes = (check.passes)();
            ready &= passes;
            let state = if passes { "ok" } else { check.failure };
            let _ = writeln!(text, "{}: {state}", check.name);
        }
        if ready { Ok(text) } else { Err(text) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_without_checks_is_still_starting() {
        assert_eq!(Readiness::default().report(), Err("starting\n".into()));
    }

    #[test]
    fn one_failing_check_makes_the_service_unready_and_is_named() {
        let readiness = Readiness::default();
        readiness.check("cache", "filling", || true);
        assert_eq!(readiness.report(), Ok("cache: ok\n".into()));
        readiness.check("nats", "not connected", || false);
        let expected = "cache: ok\nnats: not connected\n";
        assert_eq!(readiness.report(), Err(expected.into()));
    }
}
