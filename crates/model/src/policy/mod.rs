//! Opt-in policies. Each is an annotation on the object, else on its Namespace, else a setting.

mod exemptions;
mod values;

use std::{collections::BTreeMap, fmt, time::Duration};

pub use exemptions::is_exempt_from_default_ttl;
use smol_str::SmolStr;
use values::switch;
pub use values::{Factor, Fraction, Limit, Rate, Timeout};

use crate::{Curve, Event, ObjectRef, Span, Unreadable, text::clip};

/// What every policy annotation starts with.
pub const PREFIX: &str = "jobwright.dev/";

/// Every policy annotation, without the prefix.
pub const KEYS: [&str; 10] = [
    "backoff-base",
    "backoff-max",
    "backoff-factor",
    "backoff-jitter",
    "backoff-skip-ignored",
    "retry-rate",
    "pending-timeout",
    "prune-succeeded-pods",
    "ttl-after-succeeded",
    "ttl-after-failed",
];

/// Where annotations stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// On a Job, a pod or a custom resource.
    Object,
    /// On a Namespace.
    Namespace,
}

/// What one level says. `None` leaves the choice to the next.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[expect(missing_docs, reason = "each field is the annotation of that name")]
pub struct Policy {
    pub backoff_base: Option<Span>,
    pub backoff_max: Option<Span>,
    pub backoff_factor: Option<Factor>,
    pub backoff_jitter: Option<Fraction>,
    pub backoff_skip_ignored: Option<bool>,
    pub retry_rate: Option<Rate>,
    pub pending_timeout: Option<Timeout>,
    pub prune_succeeded_pods: Option<bool>,
    pub ttl_after_succeeded: Option<Limit>,
    pub ttl_after_failed: Option<Limit>,
}

impl Policy {
    /// Reads the `jobwright.dev/` annotations.
    ///
    /// What cannot be read is left to the next level, except that a policy which deletes is
    /// switched off: the text may have been meant to say "keep".
    pub fn read(annotations: &BTreeMap<SmolStr, String>, level: Level) -> (Self, Vec<Problem>) {
        let mut policy = Self::default();
        let mut problems = Vec::new();
        for (key, value) in annotations {
            let Some(key) = key.strip_prefix(PREFIX) else { continue };
            if let Err(fault) = policy.set(key, value, level) {
                problems.push(Problem { key: key.into(), value: clip(value, 100).into(), fault });
            }
        }
        for problem in &problems {
            policy.keep_what_is_in_doubt(problem);
        }
        (policy, problems)
    }

    fn set(&mut self, key: &str, value: &str, level: Level) -> Result<(), Fault> {
        match key {
            "backoff-base" => self.backoff_base = Some(value.parse()?),
            "backoff-max" => self.backoff_max = Some(value.parse()?),
            "backoff-factor" => self.backoff_factor = Some(value.parse()?),
            "backoff-jitter" => self.backoff_jitter = Some(value.parse()?),
            "backoff-skip-ignored" => self.backoff_skip_ignored = Some(switch(value)?),
            "retry-rate" if level == Level::Object => return Err(Fault::NamespaceOnly),
            "retry-rate" => self.retry_rate = Some(value.parse()?),
            "pending-timeout" => self.pending_timeout = Some(value.parse()?),
            "prune-succeeded-pods" => self.prune_succeeded_pods = Some(switch(value)?),
            "ttl-after-succeeded" => self.ttl_after_succeeded = Some(value.parse()?),
            "ttl-after-failed" => self.ttl_after_failed = Some(value.parse()?),
            _ => return Err(Fault::UnknownKey),
        }
        Ok(())
    }

    fn keep_what_is_in_doubt(&mut self, problem: &Problem) {
        let (succeeded, failed) = (&mut self.ttl_after_succeeded, &mut self.ttl_after_failed);
        match problem.key.as_str() {
            "pending-timeout" => self.pending_timeout = Some(Timeout(Limit::Never)),
            "prune-succeeded-pods" => self.prune_succeeded_pods = Some(false),
            "ttl-after-succeeded" => *succeeded = Some(Limit::Never),
            "ttl-after-failed" => *failed = Some(Limit::Never),
            // A misspelt TTL key could mean either outcome.
            _ if problem.is_about_ttl() => {
                succeeded.get_or_insert(Limit::Never);
                failed.get_or_insert(Limit::Never);
            }
            _ => {}
        }
    }

    /// This level's choices, and the next level's where it makes none.
    pub fn or(&self, next: &Self) -> Self {
        Self {
            backoff_base: self.backoff_base.or(next.backoff_base),
            backoff_max: self.backoff_max.or(next.backoff_max),
            backoff_factor: self.backoff_factor.or(next.backoff_factor),
            backoff_jitter: self.backoff_jitter.or(next.backoff_jitter),
            backoff_skip_ignored: self.backoff_skip_ignored.or(next.backoff_skip_ignored),
            retry_rate: self.retry_rate.or(next.retry_rate),
            pending_timeout: self.pending_timeout.or(next.pending_timeout),
            prune_succeeded_pods: self.prune_succeeded_pods.or(next.prune_succeeded_pods),
            ttl_after_succeeded: self.ttl_after_succeeded.or(next.ttl_after_succeeded),
            ttl_after_failed: self.ttl_after_failed.or(next.ttl_after_failed),
        }
    }

    /// The annotations from which [`Self::read`] gives this policy.
    pub fn annotations(&self) -> BTreeMap<SmolStr, String> {
        fn text(value: Option<impl ToString>) -> Option<String> {
            value.map(|value| value.to_string())
        }
        let values = [
            text(self.backoff_base),
            text(self.backoff_max),
            text(self.backoff_factor),
            text(self.backoff_jitter),
            text(self.backoff_skip_ignored),
            text(self.retry_rate),
            text(self.pending_timeout),
            text(self.prune_succeeded_pods),
            text(self.ttl_after_succeeded),
            text(self.ttl_after_failed),
        ];
        let pairs = KEYS.into_iter().zip(values);
        pairs.filter_map(|(key, value)| Some((format!("{PREFIX}{key}").into(), value?))).collect()
    }

    /// The retry curve, with the built-in controller's values where none is chosen.
    pub fn curve(&self) -> Curve {
        let built_in = Curve::default();
        let base = self.backoff_base.unwrap_or(built_in.base);
        Curve {
            base,
            // Whoever asks for a long first wait does not expect an unseen cap to shorten it.
            max: self.backoff_max.unwrap_or(built_in.max.max(base)),
            factor: self.backoff_factor.map_or(built_in.factor, Factor::get),
            jitter: self.backoff_jitter.map_or(built_in.jitter, Fraction::get),
        }
    }

    /// How long a pod may stay Pending.
    pub fn pending_limit(&self) -> Option<Duration> {
        self.pending_timeout.and_then(|timeout| timeout.0.duration())
    }
}

/// An annotation that could not be used.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    key: SmolStr,
    value: SmolStr,
    fault: Fault,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Fault {
    Value(Unreadable),
    UnknownKey,
    NamespaceOnly,
}

impl From<Unreadable> for Fault {
    fn from(cause: Unreadable) -> Self {
        Self::Value(cause)
    }
}

impl Problem {
    /// Whether the key is, or looks like, a TTL's.
    pub fn is_about_ttl(&self) -> bool {
        self.key.to_ascii_lowercase().starts_with("ttl")
    }

    /// The Warning that tells the user. It is stored once, whichever services report it.
    pub fn event(&self, object: ObjectRef) -> Event {
        Event::warning(object, "InvalidAnnotation", self.to_string()).once()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, fault } = self;
        write!(f, "Annotation {PREFIX}{key} ")?;
        match fault {
            Fault::Value(cause) => write!(f, "has the unreadable value {value:?}: {cause}"),
            Fault::UnknownKey => write!(f, "is unknown: expected one of {}", KEYS.join(", ")),
            Fault::NamespaceOnly => f.write_str("is accepted only on a Namespace"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_policy_is_written_as_it_is_read() {
        let values = ["200ms", "1h", "1.5", "0.2", "true", "20", "30s", "false", "5s", "never"];
        let pairs = KEYS.into_iter().zip(values);
        let written = pairs.map(|(key, value)| (format!("{PREFIX}{key}").into(), value.into()));
        let written = written.collect();
        assert_eq!(Policy::read(&written, Level::Namespace).0.annotations(), written);
        assert!(Policy::default().annotations().is_empty());
    }

    fn read(pairs: &[(&str, &str)], level: Level) -> (Policy, Vec<String>) {
        let annotations =
            pairs.iter().map(|(key, value)| (format!("{PREFIX}{key}").into(), (*value).to_owned()));
        let (policy, problems) = Policy::read(&annotations.collect(), level);
        (policy, problems.iter().map(Problem::to_string).collect())
    }

    #[test]
    fn each_key_falls_through_to_the_next_level_on_its_own() {
        let (job, _) = read(&[("backoff-base", "1s"), ("backoff-max", "soon")], Level::Object);
        let (namespace, _) =
            read(&[("backoff-base", "5s"), ("backoff-max", "1m")], Level::Namespace);
        let curve = job.or(&namespace).curve();
        assert_eq!((curve.base, curve.max), (Span::from_secs(1), Span::from_secs(60)));
    }

    #[test]
    fn every_listed_key_is_known_and_explains_a_bad_value() {
        for key in KEYS {
            let (_, problems) = read(&[(key, "?\n")], Level::Namespace);
            let start =
                format!(r#"Annotation {PREFIX}{key} has the unreadable value "?\n": expected "#);
            assert!(problems[0].starts_with(&start), "{problems:?}");
        }
    }

    #[test]
    fn nothing_is_deleted_on_a_guess() {
        let deleting = [
            ("ttl-after-succeeded", "1s"),
            ("ttl-after-failed", "1s"),
            ("prune-succeeded-pods", "true"),
            ("pending-timeout", "1s"),
        ];
        let typos = [
            ("ttl-after-suceeded", "never"),
            ("prune-succeeded-pods", "no"),
            ("pending-timeout", "0"),
        ];
        let policy = read(&typos, Level::Object).0.or(&read(&deleting, Level::Namespace).0);
        assert_eq!(policy.ttl_after_succeeded, Some(Limit::Never));
        assert_eq!(policy.ttl_after_failed, Some(Limit::Never));
        assert_eq!(policy.prune_succeeded_pods, Some(false));
        assert_eq!(policy.pending_limit(), None);
    }

    #[test]
    fn a_job_cannot_choose_its_own_retry_rate() {
        let (policy, problems) = read(&[("retry-rate", "100")], Level::Object);
        assert_eq!(policy.retry_rate, None);
        assert_eq!(
            problems,
            ["Annotation jobwright.dev/retry-rate is accepted only on a Namespace"]
        );
    }
}
