//! Which policy someone had in mind when they wrote another key.

use super::{Declaration, Target};
use crate::meta::is_generated_label;

const NAME: &str = "jobwright";
const TOP_LEVEL_DOMAINS: [&str; 4] = ["dev", "io", "com", "org"];

/// How the words begin with which people speak of whatever deletes what has ended.
const KEEPING: [&str; 8] =
    ["keep", "retain", "retention", "preserv", "protect", "delet", "clean", "dry"];

/// What a key may have been meant to be.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Guess {
    /// The policy whose name is closest, if any is close.
    pub(super) policy: Option<&'static Declaration>,
    /// Whether it is that name, but for its prefix, case and punctuation.
    pub(super) certain: bool,
    /// The policies that delete and that it may have been meant to hold back.
    pub(super) deleting: Vec<&'static Declaration>,
}

/// `None` for a key that is not about a policy: Jobwright's other names, and other tools' keys.
pub(super) fn guess(known: &'static [Declaration], key: &str) -> Option<Guess> {
    // Every Job has these, so they come here most.
    if is_generated_label(key) {
        return None;
    }
    let (prefix, name) = key.split_once('/').unwrap_or(("", key));
    if prefix.split('.').any(is_our_name) {
        return guess_ours(known, &words(name).collect::<Vec<_>>());
    }
    if !prefix.is_empty() {
        return None;
    }
    // The prefix may be joined on with something other than a slash.
    let mut words: Vec<_> = words(name).collect();
    let Some(ours) = words.iter().position(|word| is_our_name(word)) else {
        // A bare key is anybody's, so a mere likeness, or a common word, counts only where something
        // is at stake.
        return closest(known, &words.concat()).filter(|guess| {
            (guess.certain && words.concat() != "notify") || !guess.deleting.is_empty()
        });
    };
    let rest = &mut words[ours + 1..];
    let first = rest.first_mut()?;
    if let Some(domain) = TOP_LEVEL_DOMAINS.into_iter().find(|domain| first.starts_with(domain)) {
        first.drain(..domain.len());
    }
    guess_ours(known, rest)
}

/// For the words of a key that is addressed to Jobwright.
fn guess_ours(known: &'static [Declaration], words: &[String]) -> Option<Guess> {
    let mut guess = closest(known, &words.concat()).unwrap_or_default();
    // `keep-jobs` is close to `keep-logs`, and still asks for something not to be deleted.
    if !guess.certain && guess.deleting.is_empty() {
        let is_used = |stem: &&str| words.iter().any(|word| word.starts_with(stem));
        let is_spoken_of = |policy: &&Declaration| {
            policy.deletes.is_some_and(|deletes| {
                deletes.stems.iter().any(is_used)
                    || deletes.target != Target::StuckPods && KEEPING.iter().any(is_used)
            })
        };
        guess.deleting = known.iter().filter(is_spoken_of).collect();
        guess.deleting.sort_by_key(|policy| policy.target());
    }
    (guess != Guess::default()).then_some(guess)
}

fn closest(known: &'static [Declaration], letters: &str) -> Option<Guess> {
    let distances = known.iter().filter_map(|policy| Some((slips(letters, policy.key)?, policy)));
    let (slips, policy) = distances.min_by_key(|(slips, policy)| (*slips, policy.key))?;
    let deleting = if policy.is_ttl() && slips > 0 {
        // A misspelt TTL could mean either outcome.
        known.iter().filter(|policy| policy.is_ttl()).collect()
    } else {
        Vec::from_iter(policy.deletes.and(Some(policy)))
    };
    Some(Guess { policy: Some(policy), certain: slips == 0, deleting })
}

fn is_our_name(text: &str) -> bool {
    let letters = text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase);
    let letters: String = letters.collect();
    letters.starts_with("jobwr") || slips(&letters, NAME).is_some()
}

/// The typing mistakes between `letters` and `key`, unless more than a quarter of it is wrong.
/// Every key of every Job comes here, so two quick tests spare nearly all of them the count.
fn slips(letters: &str, key: &str) -> Option<usize> {
    let length = key.bytes().filter(u8::is_ascii_alphabetic).count();
    let most = length / 4;
    (letters.len().abs_diff(length) <= most && fewest_slips(letters, key) <= most)
        .then(|| strsim::osa_distance(letters, &key.replace('-', "")))
        .filter(|slips| *slips <= most)
}

/// Whatever their order, each of `letters` that finds no partner in `key` takes a slip.
fn fewest_slips(letters: &str, key: &str) -> usize {
    let mut unpaired = [0_u8; 256];
    key.bytes().for_each(|byte| unpaired[usize::from(byte)] += 1);
    let is_left_over = |letter: &char| match unpaired.get_mut(*letter as usize) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    };
    letters.chars().filter(is_left_over).count()
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_quick_test_never_counts_too_many_slips(letters in "[a-eéЖ]{0,9}", key in "[a-e]{0,9}") {
            prop_assert!(fewest_slips(&letters, &key) <= strsim::osa_distance(&letters, &key));
        }
    }

    #[test]
    fn the_quick_test_counts_each_letter_of_the_key_once() {
        assert_eq!(fewest_slips("environment", "retry-rate"), 7);
    }
}
