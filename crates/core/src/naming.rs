//! Pod names that make a create idempotent.
//!
//! A name is the usual prefix and five characters that encode an attempt number, shuffled by the
//! Job's UID. Whoever sends the same attempt twice gets `AlreadyExists` instead of a second pod.

use jobwright_events::JobRef;
use jobwright_model::{stable_hash, text::clip};
use smol_str::{SmolStr, format_smolstr};

/// How many attempt numbers there are: 27⁴ × 9.
pub const ATTEMPTS: u32 = HALF * HALF;

const HALF: u32 = 2187;
const ROUNDS: u8 = 4;
/// The API server's alphabet for generated names.
const USUAL: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
/// The last character is one that the API server never generates, so a pod made by the built-in
/// controller cannot be mistaken for an attempt of ours.
const MARKED: &[u8] = b"013aeiouy";
const ALPHABETS: [&[u8]; 5] = [USUAL, USUAL, USUAL, USUAL, MARKED];
/// What the API server keeps of a `generateName`.
const LONGEST_PREFIX: usize = 58;

/// The pod's `generateName`.
pub fn generate_name(job: &JobRef, index: Option<u32>) -> SmolStr {
    match index {
        None => format_smolstr!("{}-", job.name),
        Some(index) => {
            let tail = format_smolstr!("-{index}-");
            format_smolstr!("{}{tail}", clip(&job.name, LONGEST_PREFIX - tail.len()))
        }
    }
}

/// The name of an attempt below [`ATTEMPTS`].
pub fn pod_name(job: &JobRef, index: Option<u32>, attempt: u32) -> SmolStr {
    let (mut left, mut right) = (attempt / HALF % HALF, attempt % HALF);
    for round in 0..ROUNDS {
        (left, right) = (right, (left + scramble(job, index, round, right)) % HALF);
    }
    let mut rest = (left * HALF + right) as usize;
    let suffix = ALPHABETS.iter().map(|alphabet| {
        let digit = rest % alphabet.len();
        rest /= alphabet.len();
        char::from(alphabet[digit])
    });
    clip(&generate_name(job, index), LONGEST_PREFIX).chars().chain(suffix).collect()
}

/// The attempt that a pod's name encodes, if it is one of ours.
pub fn attempt_of(job: &JobRef, index: Option<u32>, name: &str) -> Option<u32> {
    let suffix = name.strip_prefix(clip(&generate_name(job, index), LONGEST_PREFIX))?;
    if suffix.len() != ALPHABETS.len() {
        return None;
    }
    let number = suffix.bytes().zip(ALPHABETS).rev().try_fold(0, |number, (byte, alphabet)| {
        Some(number * alphabet.len() + alphabet.iter().position(|letter| *letter == byte)?)
    })?;
    let number = u32::try_from(number).ok()?;
    let (mut left, mut right) = (number / HALF, number % HALF);
    for round in (0..ROUNDS).rev() {
        (left, right) = ((right + HALF - scramble(job, index, round, left)) % HALF, left);
    }
    Some(left * HALF + right)
}

/// The round function of a Feistel network, which is a permutation whatever this returns.
fn scramble(job: &JobRef, index: Option<u32>, round: u8, half: u32) -> u32 {
    let index = index.unwrap_or(0).to_le_bytes();
    let hash = stable_hash(&[job.uid.as_bytes(), &index, &[round], &half.to_le_bytes()]);
    (hash >> 32) as u32 % HALF
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*, test_runner::RngSeed};

    use super::*;

    fn job(name: &str, uid: &str) -> JobRef {
        JobRef { namespace: "ns".into(), name: name.into(), uid: uid.into() }
    }

    #[test]
    fn a_long_job_name_is_cut_but_its_index_is_not() {
        let name = pod_name(&job(&"x".repeat(63), "uid"), Some(12), 0);
        assert_eq!(name[..58], format!("{}-12-", "x".repeat(54)));
    }

    #[test]
    fn a_generated_name_is_no_attempt() {
        for name in ["job-bcdf9", "job-zzzzz", "job-bcd0", "other-bcdf0", "job-bcé0"] {
            assert_eq!(attempt_of(&job("job", "uid"), None, name), None, "{name}");
        }
    }

    #[test]
    fn a_new_job_of_the_same_name_gets_other_pod_names() {
        assert_ne!(pod_name(&job("job", "a"), None, 0), pod_name(&job("job", "b"), None, 0));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_name_is_valid_and_gives_its_attempt_back(
            name in "[a-z]{1,63}", uid in "[0-9a-f]{8}", index in option::of(0..100_000_u32), attempt in 0..ATTEMPTS,
        ) {
            let job = job(&name, &uid);
            let name = pod_name(&job, index, attempt);
            prop_assert!(name.len() <= 63);
            prop_assert_eq!(attempt_of(&job, index, &name), Some(attempt));
        }
    }
}
