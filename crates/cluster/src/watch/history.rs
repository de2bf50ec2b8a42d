//! What a watch has shown, so that a later list can prove that the cluster went back, or that
//! the watch skipped something.

use std::collections::{HashMap, VecDeque};

use jobwright_model::{ListMark, ListWatch, Version, stable_hash};

/// How many deleted objects are remembered. The Lease gives away a restore that undoes more.
const DELETIONS: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct History {
    /// By a hash of the UID, which takes a fraction of the memory.
    objects: HashMap<u64, Shown>,
    deletions: VecDeque<(u64, Version)>,
    watch: ListWatch,
}

#[derive(Debug, Default)]
struct Shown {
    version: Version,
    mark: ListMark,
    deleted: bool,
}

/// The versions in a list that the watch did not begin from.
pub(super) struct Snapshot {
    version: Version,
    objects: HashMap<u64, Version>,
}

impl Snapshot {
    pub(super) fn new<'a>(
        version: Version,
        objects: impl IntoIterator<Item = (&'a str, Version)>,
    ) -> Self {
        let objects = objects.into_iter().map(|(uid, version)| (key(uid), version)).collect();
        Self { version, objects }
    }
}

/// A consistent list holds something older than what was shown before it began.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct WentBack {
    pub(super) from: Version,
    pub(super) to: Version,
}

impl History {
    pub(super) fn begin_list(&mut self) {
        self.watch.begin_list();
    }

    pub(super) fn listed(&mut self, uid: &str, version: Version) -> Result<(), WentBack> {
        let shown = self.objects.entry(key(uid)).or_default();
        (shown.mark, shown.deleted) = (self.watch.mark(), false);
        advance(&mut shown.version, version)
    }

    pub(super) fn end_list(&mut self, version: Version) -> Result<(), WentBack> {
        let mut reached = self.watch.position().unwrap_or_default();
        self.objects.retain(|_, shown| self.watch.is_current(shown.mark));
        self.watch.end_list(version);
        advance(&mut reached, version)
    }

    pub(super) fn has_reached(&self, snapshot: &Snapshot) -> bool {
        self.watch.has_passed(snapshot.version)
    }

    /// Whether the watch has passed a change or a deletion that the list shows, without showing it.
    pub(super) fn lacks_part_of(&self, snapshot: &Snapshot) -> bool {
        let change = snapshot.objects.iter().any(|(key, listed)| {
            self.watch.has_passed(*listed)
                && self.objects.get(key).is_none_or(|shown| shown.version < *listed)
        });
        let deletion = self.has_reached(snapshot)
            && self.objects.iter().any(|(key, shown)| {
                !shown.deleted
                    && shown.version <= snapshot.version
                    && !snapshot.objects.contains_key(key)
            });
        !self.watch.is_listing() && (change || deletion)
    }

    pub(super) fn reached(&mut self, version: Version) {
        self.watch.advance(version);
    }

    pub(super) fn changed(&mut self, uid: &str, version: Version) {
        self.show(uid, version, false);
    }

    fn show(&mut self, uid: &str, version: Version, deleted: bool) {
        let shown = self.objects.entry(key(uid)).or_default();
        (shown.version, shown.deleted) = (shown.version.max(version), deleted);
    }

    pub(super) fn deleted(&mut self, uid: &str, version: Version) {
        self.show(uid, version, true);
        self.deletions.push_back((key(uid), version));
        // An object that a selector has let go may be back.
        if self.deletions.len() > DELETIONS
            && let Some((oldest, version)) = self.deletions.pop_front()
            && self.objects.get(&oldest).is_some_and(|shown| shown.version == version)
        {
            self.objects.remove(&oldest);
        }
    }
}

fn key(uid: &str) -> u64 {
    stable_hash(&[uid.as_bytes()])
}

fn advance(known: &mut Version, to: Version) -> Result<(), WentBack> {
    let from = std::mem::replace(known, to);
    if to < from { Err(WentBack { from, to }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It has shown `a` change at 20 and `b` go at 30, and has come to 40.
    fn history() -> History {
        let mut history = History::default();
        list(&mut history, 10, &[("a", 1), ("b", 2), ("c", 3)]).unwrap();
        history.changed("a", Version(20));
        history.deleted("b", Version(30));
        history.reached(Version(40));
        history
    }

    fn list(history: &mut History, at: u64, objects: &[(&str, u64)]) -> Result<(), WentBack> {
        history.begin_list();
        objects.iter().try_for_each(|(uid, version)| history.listed(uid, Version(*version)))?;
        history.end_list(Version(at))
    }

    #[test]
    fn a_list_that_only_has_news_is_no_rewind() {
        assert_eq!(list(&mut history(), 50, &[("a", 20), ("b", 45), ("d", 41)]), Ok(()));
    }

    #[test]
    fn a_list_behind_the_watch_is_a_rewind() {
        assert_eq!(list(&mut history(), 35, &[]).unwrap_err().from, Version(40));
    }

    #[test]
    fn an_older_or_undeleted_object_is_a_rewind_however_far_the_versions_have_come_again() {
        assert_eq!(list(&mut history(), 1000, &[("a", 1)]).unwrap_err().from, Version(20));
        assert_eq!(list(&mut history(), 1000, &[("b", 2)]).unwrap_err().from, Version(30));
    }

    #[test]
    fn deleted_objects_take_bounded_room() {
        let mut history = History::default();
        for number in 0..3 * DELETIONS as u64 {
            history.deleted(&number.to_string(), Version(number));
        }
        assert_eq!((history.objects.len(), history.deletions.len()), (DELETIONS, DELETIONS));
    }

    #[test]
    fn a_list_shows_a_gap_only_where_the_watch_has_passed() {
        for (version, objects, gap) in [
            (40, &[("a", 20), ("c", 3)][..], false),
            (15, &[("a", 1), ("b", 2), ("c", 3)], false),
            (50, &[("a", 45), ("new", 46)], false),
            (50, &[("a", 35), ("c", 3)], true),
            (50, &[("a", 20), ("c", 3), ("new", 35)], true),
            (40, &[("a", 20)], true),
        ] {
            let objects = objects.iter().map(|(uid, version)| (*uid, Version(*version)));
            let snapshot = Snapshot::new(Version(version), objects.clone());
            assert_eq!(history().lacks_part_of(&snapshot), gap, "{version} {objects:?}");
        }
    }
}
