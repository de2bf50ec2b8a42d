//! The task behind a [`Watch`](super::Watch).

use std::{convert::Infallible, sync::Arc, time::Duration};

use jobwright_model::{ApiError, Change, Decoded, Uid, Version, Versioned};
use opentelemetry::{KeyValue, global, metrics::Counter};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{
    sync::{Semaphore, mpsc},
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::{info, warn};

use super::{
    Output, WatchHealth,
    connection::Connection,
    history::{History, WentBack},
    vigil::{TICK, Term},
};
use crate::{
    Api, Call,
    api::{Start, reply, unreadable},
    backoff::{self, ReconnectBackoff},
    timeline::Epoch,
};

/// The changes that wait for the consumer were at most this many bytes on the wire.
const BACKLOG_BYTES: u32 = 4 << 20;
/// A watch that ends this soon, having shown nothing, has failed.
const EARLY: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A restore takes every API server away for longer than this. Losing one of several does not.
const OUTAGE: Duration = Duration::from_secs(1);

pub(super) enum WatchError {
    Expired,
    Silent,
    /// It ran until its timeout without showing a write of ours from before it.
    Blind,
    Failed(ApiError),
    Rewound(WentBack),
}

impl From<ApiError> for WatchError {
    fn from(error: ApiError) -> Self {
        if error.code == Some(410) || error.has_cause("ResourceVersionTooLarge") {
            Self::Expired
        } else {
            Self::Failed(error)
        }
    }
}

pub(super) struct Reflector<T> {
    pub(super) api: Api,
    pub(super) list: Call,
    uid: Option<fn(&T) -> &Uid>,
    output: Output<T>,
    room: Arc<Semaphore>,
    restarts: Counter<u64>,
    /// The version up to which every change has been passed on.
    pub(super) position: Option<Version>,
    pub(super) history: Arc<Mutex<History>>,
    /// When the history was made.
    pub(super) epoch: Epoch,
    pub(super) health: Arc<Mutex<WatchHealth>>,
    backoff: ReconnectBackoff,
    /// When the server was lost, until a watch is open again.
    pub(super) lost_at: Option<Instant>,
    pub(super) whole_failed: bool,
    /// The version of the last list. If the position expires there, the list took too long.
    listed_at: Option<Version>,
    list_is_too_slow: bool,
    /// That of the next connection.
    term: Term,
    is_open: bool,
}

impl<T: DeserializeOwned + Versioned> Reflector<T> {
    pub(super) fn new(
        api: &Api,
        list: Call,
        uid: Option<fn(&T) -> &Uid>,
        output: Output<T>,
        history: Arc<Mutex<History>>,
    ) -> Self {
        Self {
            restarts: global::meter("jobwright")
                .u64_counter("jobwright_watch_restarts_total")
                .with_description("Watches that broke, by cause: expired, silent, blind or error")
                .build(),
            position: None,
            history,
            epoch: api.timeline().epoch(),
            health: api.health().follow(&list),
            backoff: ReconnectBackoff::up_to(LONGEST_PAUSE),
            lost_at: None,
            whole_failed: false,
            listed_at: None,
            list_is_too_slow: false,
            term: Term::Short,
            room: Arc::new(Semaphore::new(BACKLOG_BYTES as usize)),
            is_open: false,
            api: api.clone(),
            list,
            uid,
            output,
        }
    }

    pub(super) async fn run(
        mut self,
        mut relists: mpsc::UnboundedReceiver<Option<Output<T>>>,
    ) -> Infallible {
        let mut relist_requests = self.api.timeline().relist_requests();
        loop {
            tokio::select! {
                biased;
                Some(output) = relists.recv() => self.output = output.unwrap_or(self.output),
                Ok(()) = relist_requests.changed() => {}
                () = self.attempt() => continue,
            }
            // Lists that come before each watch's timeout must not hide that it works again.
            if std::mem::take(&mut self.is_open) {
                self.health.lock().ended();
            }
            (self.position, self.list.start) = (None, Start::Consistent);
        }
    }

    async fn attempt(&mut self) {
        let began = Instant::now();
        // Only a connection that has ended well earns the next a longer term.
        let term = std::mem::replace(&mut self.term, Term::Short);
        let (step, outcome) = match self.position {
            None if self.list_is_too_slow => match self.list_beside_a_watch().await {
                Ok(connection) => {
                    (self.listed_at, self.list_is_too_slow) = (self.position, false);
                    ("watch", self.follow(connection, self.position, false).await)
                }
                Err(error) => ("list", Err(error)),
            },
            None => ("list", self.list().await.inspect(|()| self.listed_at = self.position)),
            Some(position) => ("watch", self.watch(position, term).await),
        };
        self.is_open = false;
        if let Err(cause) = outcome {
            self.note(step, &cause);
            let error = if let WatchError::Failed(error) = &cause { Some(error) } else { None };
            let advice = error.and_then(|error| error.retry_after).unwrap_or_default();
            sleep(self.backoff.after(error, began.elapsed()).max(advice)).await;
        }
    }

    fn note(&mut self, step: &str, cause: &WatchError) {
        let (resource, now) = (self.list.resource().to_string(), Instant::now());
        let cause = match cause {
            WatchError::Expired => {
                info!(resource, "the watch has expired; listing again");
                self.health.lock().expired(now);
                self.list_is_too_slow |= self.position.is_some() && self.position == self.listed_at;
                self.position = None;
                "expired"
            }
            WatchError::Silent => {
                warn!(resource, "the watch fell silent; reconnecting");
                self.health.lock().failed(now);
                self.lost_at.get_or_insert(now);
                "silent"
            }
            WatchError::Blind => {
                warn!(resource, "the watch does not show our own writes; listing again");
                self.health.lock().went_blind(now);
                self.position = None;
                "blind"
            }
            WatchError::Failed(error) => {
                warn!(resource, step, %error, "cannot watch; trying again");
                self.health.lock().failed(now);
                self.lost_at = self.lost_at.or(error.is_unclear().then_some(now));
                "error"
            }
            WatchError::Rewound(WentBack { from, to }) => {
                let evidence = format!("a list of {resource} has version {to} in place of {from}");
                return self.api.timeline().went_back(self.epoch, &evidence);
            }
        };
        self.restarts.add(1, &[KeyValue::new("resource", resource), KeyValue::new("cause", cause)]);
    }

    async fn watch(&mut self, from: Version, term: Term) -> Result<(), WatchError> {
        let owed = term == Term::Short && self.health.lock().take_last_write() > Some(from);
        let connection = Connection::open(&self.api, &self.list, from, term).await?;
        // After a restore the server may accept our position, and go on from there in a history
        // that is not the one we know.
        if self.lost_at.take().is_some_and(|lost_at| lost_at.elapsed() >= OUTAGE) {
            info!(resource = %self.list.resource(), "the API server is back; listing again");
            self.health.lock().reconnected();
            self.position = None;
            return Ok(());
        }
        self.follow(connection, None, owed).await
    }

    /// Passes on a connection's changes, but for those up to the version that is `known`. `owed`
    /// says that it has a write of ours to show.
    async fn follow(
        &mut self,
        mut connection: Connection,
        known: Option<Version>,
        owed: bool,
    ) -> Result<(), WatchError> {
        let (from, began) = (self.position, connection.began);
        self.is_open = true;
        loop {
            let mut any_change = false;
            while let Some(line) = connection.line() {
                any_change |= self.pass_on(line, known).await?;
            }
            connection.vigil.heard(any_change, Instant::now());
            let has_more = loop {
                match timeout(TICK, connection.fill()).await {
                    Ok(has_more) => break has_more?,
                    Err(_) if !connection.vigil.is_overdue(self.is_needed(), Instant::now()) => {}
                    Err(_) if connection.vigil.term == Term::Short => {
                        return Err(WatchError::Silent);
                    }
                    // It may only be quiet. A short connection will tell.
                    Err(_) => return Ok(()),
                }
            };
            if !has_more {
                break;
            }
        }
        match (self.position > from, began.elapsed() >= EARLY) {
            // A server that ends every watch at once must not be asked in a tight loop.
            (true, _) => sleep_until(began + backoff::FIRST).await,
            (false, false) => return Err(ApiError::no_answer("the watch ended early").into()),
            (false, true) if owed => return Err(WatchError::Blind),
            (false, true) => {
                self.health.lock().ended();
                self.backoff.reset();
            }
        }
        self.term = connection.vigil.next_term(self.is_needed(), Instant::now());
        Ok(())
    }

    fn is_needed(&self) -> bool {
        !(self.list.needed_only_for_work && self.api.is_idle())
    }

    /// Tells whether the line was of a change.
    async fn pass_on(&mut self, line: &[u8], known: Option<Version>) -> Result<bool, WatchError> {
        #[derive(Deserialize)]
        struct Line<'a, T> {
            r#type: &'a str,
            object: T,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Outline {
            code: Option<u16>,
            metadata: Position,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Position {
            resource_version: Option<Version>,
        }

        // Nearly every line is a readable object, and is gone over only once.
        if let Ok(Line { r#type: kind @ ("ADDED" | "MODIFIED" | "DELETED"), object }) =
            serde_json::from_slice(line)
        {
            self.emit_change(Ok(object), kind == "DELETED", line.len(), known).await;
            return Ok(true);
        }
        // Nobody knows what a garbled line said, so only a new list makes the cache true again.
        let Line::<&RawValue> { r#type, object } =
            serde_json::from_slice(line).map_err(|error| {
                self.position = None;
                unreadable(&error)
            })?;
        let outline = || serde_json::from_str::<Outline>(object.get()).unwrap_or_default();
        let deleted = match r#type {
            "ADDED" | "MODIFIED" => false,
            "DELETED" => true,
            "ERROR" => {
                let code = outline().code.unwrap_or(500);
                return Err(reply::error(code, None, object.get().as_bytes()).into());
            }
            _ => {
                self.move_to(outline().metadata.resource_version.unwrap_or_default());
                return Ok(false);
            }
        };
        let object = self.api.decode::<T>(&self.list, object);
        // Whoever skips it may have cached an earlier, readable version.
        if object.is_err() && deleted {
            return Err(WatchError::Expired);
        }
        self.emit_change(object, deleted, line.len(), known).await;
        Ok(true)
    }

    async fn emit_change(
        &mut self,
        object: Decoded<T>,
        deleted: bool,
        length: usize,
        known: Option<Version>,
    ) {
        let (uid, version) = self.identify(&object);
        if Some(version) <= known {
            return;
        }
        match uid {
            Some(uid) if deleted => self.history.lock().deleted(uid, version),
            Some(uid) => self.history.lock().changed(uid, version),
            None => {}
        }
        let change = if deleted { Change::Deleted(object) } else { Change::Applied(object) };
        self.emit(change, length).await;
        self.move_to(version);
    }

    /// The UID is left out where it must not count as evidence.
    pub(super) fn identify<'a>(&self, object: &'a Decoded<T>) -> (Option<&'a Uid>, Version) {
        match object {
            Ok(object) => (self.uid.map(|uid| uid(object)), object.version()),
            Err(undecodable) => (None, undecodable.metadata.resource_version),
        }
    }

    fn move_to(&mut self, version: Version) {
        if Some(version) > self.position {
            self.position = Some(version);
            self.history.lock().reached(version);
            self.api.timeline().reached(version);
            self.health.lock().moved();
            self.backoff.reset();
        }
    }

    pub(super) async fn emit(&mut self, change: Change<Decoded<T>>, length: usize) {
        let length = u32::try_from(length).unwrap_or(u32::MAX).min(BACKLOG_BYTES);
        // With the receiver gone, this task is about to be aborted or given another.
        if let Ok(room) = self.room.clone().acquire_many_owned(length).await {
            let _ = self.output.send((change, room)).await;
        }
    }
}
