use smol_str::SmolStr;

use crate::stable_hash;

/// How objects are divided among a service's live replicas, as one of them sees it.
///
/// Rendezvous hashing moves only the share of the replica that came or went.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Assignment {
    me: SmolStr,
    members: Vec<SmolStr>,
}

impl Assignment {
    /// The view of replica `me`. It owns nothing unless it is among the `members`.
    pub fn new(me: impl Into<SmolStr>, members: impl IntoIterator<Item = SmolStr>) -> Self {
        let mut members: Vec<_> = members.into_iter().collect();
        members.sort_unstable();
        members.dedup();
        Self { me: me.into(), members }
    }

    /// The view of a replica that has no peers.
    pub fn alone() -> Self {
        Self::new("alone", ["alone".into()])
    }

    /// The live replicas.
    pub fn members(&self) -> &[SmolStr] {
        &self.members
    }

    /// The replica that works on the object with this UID.
    pub fn owner(&self, uid: &str) -> Option<&SmolStr> {
        self.members.iter().max_by_key(|member| stable_hash(&[member.as_bytes(), uid.as_bytes()]))
    }

    /// Whether this replica works on the object with this UID.
    pub fn owns(&self, uid: &str) -> bool {
        self.owner(uid) == Some(&self.me)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(members: &[&str]) -> Assignment {
        Assignment::new("a", members.iter().copied().map(SmolStr::from))
    }

    #[test]
    fn a_new_replica_takes_its_share_and_nothing_else_moves() {
        let (two, three) = (among(&["a", "b"]), among(&["c", "b", "a"]));
        let moved: Vec<_> = (0..3000)
            .map(|uid| uid.to_string())
            .filter(|uid| two.owner(uid) != three.owner(uid))
            .collect();
        assert!((900..1100).contains(&moved.len()), "{} moved", moved.len());
        assert!(moved.iter().all(|uid| three.owner(uid).unwrap() == "c"));
    }

    #[test]
    fn a_replica_outside_the_group_owns_nothing() {
        assert!(!among(&["b"]).owns("job"));
        assert!(!Assignment::default().owns("job"));
        assert!(Assignment::alone().owns("job"));
    }
}
