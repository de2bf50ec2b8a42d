use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Span, stable_hash};

/// How the wait before a retry grows with the failures in a row.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Curve {
    /// The wait after the first failure.
    pub base: Span,
    /// The longest wait, before jitter.
    pub max: Span,
    /// What each further failure multiplies the wait by.
    pub factor: f64,
    /// The largest fraction by which a wait is lengthened.
    pub jitter: f64,
}

impl Default for Curve {
    /// The built-in controller's curve.
    fn default() -> Self {
        Self { base: Span::from_secs(10), max: Span::from_secs(600), factor: 2.0, jitter: 0.0 }
    }
}

impl Curve {
    /// The wait after `streak` failures in a row. The jitter is drawn from `seed`, so every
    /// process finds the same wait for the same failure.
    pub fn wait(&self, streak: u32, seed: &str) -> Duration {
        let Some(doublings) = streak.checked_sub(1) else {
            return Duration::ZERO;
        };
        // Messages are not trusted to be in range; `max` and `min` also drop a NaN.
        let growth = self.factor.max(1.0).powf(f64::from(doublings));
        let plain = scale(self.base.0, growth).min(self.max.0);
        let draw = (stable_hash(&[b"jitter", seed.as_bytes()]) >> 32) as u32;
        let fraction = self.jitter.max(0.0) * f64::from(draw) / f64::from(u32::MAX);
        plain.saturating_add(scale(plain, fraction.min(1.0)))
    }
}

fn scale(wait: Duration, by: f64) -> Duration {
    if wait.is_zero() {
        return wait;
    }
    Duration::try_from_secs_f64(wait.as_secs_f64() * by).unwrap_or(Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_doubles_from_ten_seconds_to_ten_minutes() {
        let waits = [0, 1, 2, 3, 6, 7, u32::MAX].map(|n| Curve::default().wait(n, "").as_secs());
        assert_eq!(waits, [0, 10, 20, 40, 320, 600, 600]);
    }

    #[test]
    fn jitter_only_lengthens_and_differs_between_failures() {
        let curve = Curve { jitter: 0.5, ..Curve::default() };
        let waits: Vec<_> =
            (0..200).map(|seed| curve.wait(1, &seed.to_string()).as_secs()).collect();
        assert_eq!(waits.iter().min(), Some(&10));
        assert_eq!(waits.iter().max(), Some(&14));
    }

    #[test]
    fn values_out_of_range_never_shorten_a_wait() {
        for odd in [f64::NAN, f64::NEG_INFINITY, -1.0, 0.0, f64::INFINITY] {
            let curve = Curve { factor: odd, jitter: odd, ..Curve::default() };
            assert!(curve.wait(3, "pod") >= Duration::from_secs(10), "{odd}");
        }
    }
}
