//! The list that a watch begins with.

use futures::{StreamExt, stream};
use jobwright_model::{Change, Decoded, Version, Versioned};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::{
    connection::Connection,
    history::History,
    reflector::{Reflector, WatchError},
    vigil::Term,
};
use crate::{
    Call, Resource,
    api::{
        Start,
        list::{Listing, Next, Read},
    },
    timeline::Epoch,
};

/// Up to this many Jobs that came in outline, and are needed whole, are read one by one.
const MOST_READS: usize = 500;
const READS_AT_ONCE: usize = 8;

/// The namespace and name of each such Job.
type Wanted = Vec<(String, String)>;

impl<T: DeserializeOwned + Versioned> Reflector<T> {
    /// Lists beside a watch that is opened first. Alone, a list that takes longer than the server
    /// remembers changes could never be followed by one.
    pub(super) async fn list_beside_a_watch(&mut self) -> Result<Connection, WatchError> {
        let from = self.api.present_version(&self.list).await?;
        let mut connection = Connection::open(&self.api, &self.list, from, Term::Lively).await?;
        tokio::select! {
            listed = self.list() => listed?,
            never = connection.read_ahead() => match never {},
        }
        Ok(connection)
    }

    pub(super) async fn list(&mut self) -> Result<(), WatchError> {
        let epoch = self.api.timeline().epoch();
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            *self.history.lock() = History::default();
        }
        self.lost_at = None;
        self.health.lock().take_last_write();
        self.emit(Change::ListBegan, 0).await;
        self.history.lock().begin_list();

        // The watch cache knows nothing of a restore.
        let start = std::mem::replace(&mut self.list.start, Start::Consistent);
        let start = if epoch == Epoch::default() { start } else { Start::Consistent };
        // The server cuts one reply off after a minute, and a list in pages after five. So after a
        // failure, the other way is tried.
        let is_whole = self.list.is_large && !self.whole_failed;
        self.whole_failed = is_whole;
        let version = match start {
            Start::CachedWithOutlines => self.list_jobs_in_outline().await?,
            Start::Cached => self.read(self.list.clone(), Read::Cached).await?.0,
            Start::Consistent if is_whole => self.read(self.list.clone(), Read::Whole).await?.0,
            Start::Consistent => self.read(self.list.clone(), Read::Paged).await?.0,
        };
        self.whole_failed = false;

        self.history.lock().end_list(version).map_err(WatchError::Rewound)?;
        self.api.timeline().reached(version);
        self.health.lock().listed();
        self.emit(Change::ListEnded(version), 0).await;
        self.position = Some(version);
        Ok(())
    }

    /// The API server cannot select Jobs by their conditions, but can by their successes. Nearly
    /// all that have any are complete, and only the rest of those are read whole.
    ///
    /// The watch starts from the first of these reads, so it shows whatever changed between them.
    async fn list_jobs_in_outline(&mut self) -> Result<Version, WatchError> {
        let [without, with] = ["status.successful=0", "status.successful!=0"]
            .map(|successes| self.list.clone().query("fieldSelector", successes));
        let (version, _) = self.read(without, Read::Cached).await?;
        let (later, wanted) =
            self.read(with.clone().in_protobuf(), Read::CachedSince(version)).await?;
        if wanted.len() > MOST_READS {
            return self.read(with, Read::CachedSince(later)).await.map(|_| version);
        }

        let api = self.api.clone();
        let find = move |(namespace, name): (String, String)| {
            api.find::<Box<RawValue>>(&Resource::JOBS, &namespace, &name)
        };
        let mut reads = stream::iter(wanted).map(find).buffer_unordered(READS_AT_ONCE);
        while let Some(found) = reads.next().await.transpose()? {
            self.health.lock().awaits_object(Instant::now());
            if let Some(text) = found {
                self.emit_listed(self.api.decode(&self.list, &text), text.get().len()).await?;
            }
        }
        Ok(version)
    }

    async fn read(&mut self, list: Call, read: Read) -> Result<(Version, Wanted), WatchError> {
        let (mut listing, mut wanted) = (Listing::new(&self.api, list, read), Wanted::new());
        loop {
            self.health.lock().awaits_object(Instant::now());
            match listing.next().await? {
                Next::Object(object, length) => self.emit_listed(object, length).await?,
                Next::Outline(job, length) if job.is_of_a_complete_job() => {
                    self.emit_listed(self.api.decode_outline(&self.list, &job), length).await?;
                }
                Next::Outline(job, _) => wanted.push((job.metadata.namespace, job.metadata.name)),
                Next::End(version) => return Ok((version, wanted)),
            }
        }
    }

    async fn emit_listed(&mut self, object: Decoded<T>, length: usize) -> Result<(), WatchError> {
        if let (Some(uid), version) = self.identify(&object) {
            self.history.lock().listed(uid, version).map_err(WatchError::Rewound)?;
        }
        self.emit(Change::Listed(object), length).await;
        Ok(())
    }
}
