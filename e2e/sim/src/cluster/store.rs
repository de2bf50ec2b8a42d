//! Every version of every object of one resource.

use std::rc::Rc;

pub(crate) struct Entry<T> {
    pub(crate) id: usize,
    pub(crate) object: Rc<T>,
    pub(crate) deleted: bool,
}

pub(crate) struct Store<T> {
    /// What a watch from the beginning would show.
    pub(crate) log: Vec<Entry<T>>,
    /// Each object's last place in the log.
    latest: Vec<usize>,
    seen: usize,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { log: Vec::new(), latest: Vec::new(), seen: 0 }
    }
}

impl<T> Store<T> {
    /// The objects that ever existed, which is also the next one's number.
    pub(crate) fn count(&self) -> usize {
        self.latest.len()
    }

    /// An object's last state, even if it is gone.
    pub(crate) fn last(&self, id: usize) -> &Rc<T> {
        &self.log[self.latest[id]].object
    }

    pub(crate) fn get(&self, id: usize) -> Option<&Rc<T>> {
        let entry = &self.log[self.latest[id]];
        (!entry.deleted).then_some(&entry.object)
    }

    /// The places in the log of the objects that exist.
    pub(crate) fn snapshot(&self) -> impl Iterator<Item = usize> {
        self.latest.iter().copied().filter(|place| !self.log[*place].deleted)
    }

    /// Those of the objects that existed when the log had this length.
    pub(crate) fn snapshot_at(&self, length: usize) -> impl Iterator<Item = usize> {
        let places = (0..self.count()).filter_map(move |id| self.place_before(id, length));
        places.filter(|place| !self.log[*place].deleted)
    }

    /// An object's last place in the log before this one.
    pub(crate) fn place_before(&self, id: usize, place: usize) -> Option<usize> {
        self.log[..place].iter().rposition(|entry| entry.id == id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &Rc<T>)> {
        self.snapshot().map(|place| (self.log[place].id, &self.log[place].object))
    }

    pub(crate) fn push(&mut self, id: usize, object: T, deleted: bool) {
        self.latest.resize(self.latest.len().max(id + 1), 0);
        self.latest[id] = self.log.len();
        self.log.push(Entry { id, object: Rc::new(object), deleted });
    }

    /// Puts every object back as it was when the log had this length. Nobody is told.
    pub(super) fn rewind(&mut self, length: usize) {
        for id in 0..self.count() {
            let then = self.log[..length].iter().rfind(|entry| entry.id == id);
            let (object, deleted) =
                then.map_or((self.last(id), true), |then| (&then.object, then.deleted));
            let entry = Entry { id, object: object.clone(), deleted };
            self.latest[id] = self.log.len();
            self.log.push(entry);
        }
        self.seen = self.log.len();
    }

    pub(crate) fn next_unseen(&mut self) -> Option<Entry<T>> {
        let Entry { id, object, deleted } = self.log.get(self.seen)?;
        self.seen += 1;
        Some(Entry { id: *id, object: object.clone(), deleted: *deleted })
    }
}

/// A UID is `j` or `p`, two random letters that shuffle order and ownership, and the number.
pub(crate) fn number_of(uid: &str) -> usize {
    uid.as_bytes()[3..].iter().fold(0, |number, digit| number * 10 + usize::from(digit - b'0'))
}
