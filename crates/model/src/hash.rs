use std::hash::Hasher;

use siphasher::sip::SipHasher13;

/// A hash that is the same in every process, platform and release.
///
/// Pod names, jitter and the division of work among replicas rest on it: it must never change.
pub fn stable_hash(parts: &[&[u8]]) -> u64 {
    let mut hasher = SipHasher13::new();
    for part in parts {
        hasher.write(&(part.len() as u64).to_le_bytes());
        hasher.write(part);
    }
    hasher.finish()
}
