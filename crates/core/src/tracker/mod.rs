//! The tracker: every cached Job and pod, and whose turn it is.

mod births;
mod jobs;
mod namespaces;
mod pods;
mod queue;

use std::collections::{BTreeMap, BTreeSet};

use births::Births;
use jiff::Timestamp;
use jobwright_events::{JobRef, RetryDue, RetryId, RetryScheduled};
use jobwright_model::{Assignment, Scope, Uid, Version, policy::Policy};
use namespaces::Namespaces;
use queue::Queue;
use smol_str::SmolStr;

use crate::{
    Count, Notice, Reply, Request, RequestId,
    family::{Family, Learned, Standing},
    turn::{Purpose, Step, Turn},
};

/// Up to this many Jobs that change hands get a list of their pods each; more share one of all.
const SEPARATE_LISTS: usize = 16;
/// A list of all pods costs about as much as one more separate list per this many pods.
const PODS_PER_SEPARATE_LIST: usize = 1000;

/// What a tracker is told at its start.
#[derive(Debug, Clone)]
pub struct Config {
    /// Which Jobs it runs.
    pub scope: Scope,
    /// The cluster's default policies.
    pub defaults: Policy,
    /// A random id of this process, never used again.
    pub writer: SmolStr,
}

/// How much a tracker holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Gauges {
    /// Cached Jobs, finished and foreign ones included.
    pub jobs: usize,
    /// Cached pods.
    pub pods: usize,
    /// Unfinished Jobs that this replica runs.
    pub running: usize,
    /// Jobs that wait for a turn.
    pub queued: usize,
    /// Retries that wait for their time.
    pub retries_waiting: usize,
    /// Jobs whose questions no scheduler answers.
    pub retries_unanswered: usize,
    /// Finished Jobs that wait for the ledger.
    pub unrecorded: usize,
}

/// A Job, or with an empty UID the pods that no Job controls. An owner reference holds only in
/// its pod's namespace, so that is part of the key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    namespace: SmolStr,
    uid: Uid,
}

impl Key {
    fn of(job: &JobRef) -> Self {
        Self { namespace: job.namespace.clone(), uid: job.uid.clone() }
    }

    fn strays(namespace: &SmolStr) -> Self {
        Self { namespace: namespace.clone(), uid: Uid::default() }
    }

    fn is_owned(&self, assignment: &Assignment) -> bool {
        assignment.owns(if self.uid.is_empty() { &self.namespace } else { &self.uid })
    }
}

struct Flight {
    key: Key,
    purpose: Purpose,
    queued_at: Timestamp,
    began: Timestamp,
    /// Whether the Job is Indexed, if it was running.
    indexed: Option<bool>,
    /// The version that a status write is for.
    base: Option<Version>,
}

/// The Job controller, without I/O.
///
/// Feed it with the `on_*` methods. Whenever a request may be sent, call [`Tracker::poll`]; after
/// either, pass on [`Tracker::take_notices`]. Poll again by [`Tracker::next_wake`] at the latest.
pub struct Tracker {
    config: Config,
    families: BTreeMap<Key, Box<Family>>,
    /// The running Jobs with a manual selector, which any pod of their namespace may match.
    manual: BTreeSet<Key>,
    /// Each cached pod's family.
    homes: BTreeMap<Uid, Key>,
    /// The last cached version of each pod that was dropped before the watch came that far.
    dropped_early: BTreeMap<Uid, Version>,
    namespaces: Namespaces,
    /// How far each watch has come, once its first list has ended. What a reply shows at or below
    /// that, and the cache lacks, has been deleted: so no late reply revives anything.
    jobs_seen: Option<Version>,
    pods_seen: Option<Version>,
    /// When the list of all pods that is under way was asked for.
    relisting: Option<RequestId>,
    assignment: Assignment,
    births: Births,
    bus_up: bool,
    queue: Queue,
    timers: BTreeSet<(Timestamp, Key)>,
    flights: BTreeMap<RequestId, Flight>,
    next_id: RequestId,
    notices: Vec<Notice>,
}

impl Tracker {
    /// A tracker that knows nothing, owns nothing and has no bus.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            families: BTreeMap::new(),
            manual: BTreeSet::new(),
            homes: BTreeMap::new(),
            dropped_early: BTreeMap::new(),
            namespaces: Namespaces::default(),
            jobs_seen: None,
            pods_seen: None,
            relisting: None,
            assignment: Assignment::default(),
            births: Births::Unwatched,
            bus_up: false,
            queue: Queue::default(),
            timers: BTreeSet::new(),
            flights: BTreeMap::new(),
            next_id: RequestId(0),
            notices: Vec::new(),
        }
    }

    /// Whether the first lists of Jobs, pods and Namespaces are in. It does nothing before.
    pub fn is_synced(&self) -> bool {
        self.jobs_seen.is_some() && self.pods_seen.is_some() && self.namespaces.is_synced()
    }

    /// The next request, if there is anything to do.
    pub fn poll(&mut self, now: Timestamp) -> Option<(RequestId, Request)> {
        if !self.is_synced() {
            return None;
        }
        self.queue.now = now;
        while self.timers.first().is_some_and(|(time, _)| *time <= now) {
            if let Some((_, key)) = self.timers.pop_first() {
                self.queue.push(&key);
            }
        }
        loop {
            let (key, queued_at) = self.queue.pop()?;
            let owned = key.is_owned(&self.assignment);
            let Some((step, over, wake)) = self.with_family(&key, now, |family, turn| {
                let step = family.plan(owned, turn);
                family.in_flight += usize::from(step.is_some());
                (step, family.is_over(turn), turn.wake)
            }) else {
                continue;
            };
            self.set_timer(&key, wake.filter(|_| !over));
            if over {
                self.families.remove(&key);
            }
            let Some(step) = step else { continue };
            let run = self
                .families
                .get(&key)
                .filter(|family| family.standing == Standing::Running)
                .and_then(|family| family.run.as_ref());
            let indexed = run.map(|run| run.job().spec.is_indexed());
            self.queue.push(&key);
            // A slow ledger must not use up the namespace's room at the API server.
            if !matches!(step.purpose, Purpose::Record) {
                self.queue.request_began(&key.namespace);
            }
            let id = self.tick();
            let Step { request, purpose } = step;
            let base =
                if let Request::WriteStatus(write) = &request { Some(write.version) } else { None };
            self.flights.insert(id, Flight { key, purpose, queued_at, began: now, indexed, base });
            return Some((id, request));
        }
    }

    /// When a timer runs out.
    pub fn next_wake(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time).filter(|_| self.is_synced())
    }

    /// What there is to pass on.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Takes the answer to a request.
    pub fn on_reply(&mut self, id: RequestId, reply: Reply, now: Timestamp) {
        self.queue.now = now;
        let Some(Flight { key, purpose, queued_at, began, indexed, base }) =
            self.flights.remove(&id)
        else {
            return;
        };
        if let (Reply::Written(receipt), Some(base)) = (&reply, base)
            && base < receipt.version
        {
            self.births.written(id, receipt.version);
        }
        if !matches!(purpose, Purpose::Record) {
            self.queue.request_ended(&key.namespace);
        }
        self.queue.push(&key);
        if let Some(indexed) = indexed.filter(|_| !matches!(purpose, Purpose::Record)) {
            self.notices.push(Notice::Count(Count::Sync {
                indexed,
                succeeded: !matches!(&reply, Reply::Failed(error) if !error.is_not_found()),
                action: purpose.action(),
                waited: began.duration_since(queued_at).try_into().unwrap_or_default(),
                took: now.duration_since(began).try_into().unwrap_or_default(),
            }));
        }
        let learned = self.with_family(&key, now, |family, turn| {
            family.in_flight -= 1;
            family.answered(id, purpose, reply, turn)
        });
        match learned {
            None | Some(Learned::Nothing) => {}
            Some(Learned::Job(job)) => self.learn_job(*job, now),
            Some(Learned::Pod(pod)) => self.learn_pod(*pod, now),
            Some(Learned::Pods(pods, version, selector)) => {
                self.learn_pods(&key, pods, (version, selector), now);
            }
        }
    }

    /// Takes a new division of the work among replicas. Pass it also when a lapsed Lease is back
    /// and the division is the same: others will have run our Jobs meanwhile.
    ///
    /// Pass the first before the watch of Jobs starts, or the first new Job costs one more write.
    pub fn on_assignment(&mut self, assignment: Assignment) {
        let mut unlisted = 0;
        for (key, family) in &mut self.families {
            let owned = key.is_owned(&assignment);
            if owned || key.is_owned(&self.assignment) {
                self.queue.push(key);
            }
            if let Some(run) = family.run.as_mut().filter(|_| owned) {
                run.unconfirm(self.next_id);
                unlisted += usize::from(run.needs_list() && family.standing == Standing::Running);
            }
        }
        self.assignment = assignment;
        self.births.divided(self.next_id);
        if self.is_synced() && unlisted > SEPARATE_LISTS + self.homes.len() / PODS_PER_SEPARATE_LIST
        {
            self.relist_pods();
        }
    }

    /// Takes the state of the bus. Pass `true` after every reconnect, however short the gap.
    pub fn on_bus(&mut self, up: bool, now: Timestamp) {
        self.bus_up = up;
        for (key, family) in self.families.iter_mut().filter(|_| up) {
            if let Some(run) = &mut family.run {
                run.bus_returned(now);
                self.queue.push(key);
            }
        }
    }

    /// Takes a scheduler's word that it holds a timer.
    pub fn on_scheduled(&mut self, message: &RetryScheduled, now: Timestamp) {
        self.hear(&message.retry, message.not_before, false, now);
    }

    /// Takes a scheduler's leave to retry.
    pub fn on_due(&mut self, message: &RetryDue, now: Timestamp) {
        self.hear(&message.retry, message.not_before, true, now);
    }

    fn hear(&mut self, retry: &RetryId, not_before: Timestamp, due: bool, now: Timestamp) {
        self.queue.now = now;
        let key = Key::of(&retry.job);
        if let Some(run) = self.families.get_mut(&key).and_then(|family| family.run.as_mut()) {
            run.hear(retry, not_before, due, now);
            self.queue.push(&key);
        }
    }

    /// How much it holds. The cost grows with the number of Jobs.
    pub fn gauges(&self) -> Gauges {
        let mut gauges =
            Gauges { pods: self.homes.len(), queued: self.queue.len(), ..Gauges::default() };
        for (key, family) in &self.families {
            gauges.jobs += usize::from(family.version.is_some());
            let Some(run) = family.run.as_ref().filter(|_| key.is_owned(&self.assignment)) else {
                continue;
            };
            let (waiting, unanswered) = run.waiting_retries();
            gauges.running += usize::from(family.standing == Standing::Running);
            gauges.unrecorded +=
                usize::from(family.standing != Standing::Running && run.job().awaits_record());
            gauges.retries_waiting += waiting;
            gauges.retries_unanswered += usize::from(unanswered && waiting > 0);
        }
        gauges
    }

    /// Every cached Job and pod with its version, for checks from outside.
    pub fn cached_versions(&self) -> impl Iterator<Item = (&Uid, Version)> {
        self.families.values().flat_map(|family| {
            let pods = family.pods.iter().map(|member| (&member.pod.uid, member.pod.version));
            family.version.map(|version| (&family.id.uid, version)).into_iter().chain(pods)
        })
    }

    fn with_family<T>(
        &mut self,
        key: &Key,
        now: Timestamp,
        act: impl FnOnce(&mut Family, &mut Turn<'_>) -> T,
    ) -> Option<T> {
        let family = self.families.get_mut(key)?;
        let mut turn = Turn {
            now,
            next_id: self.next_id,
            config: &self.config,
            inherited: self.namespaces.policy(&key.namespace).or(&self.config.defaults),
            bus_up: self.bus_up,
            relisting: self.relisting,
            notices: &mut self.notices,
            wake: None,
        };
        let was_running = family.standing == Standing::Running;
        let result = act(family, &mut turn);
        match (was_running, family.standing == Standing::Running) {
            (false, true)
                if family
                    .run
                    .as_ref()
                    .is_some_and(|run| !run.job().spec.selector.is_pinned_to(&key.uid)) =>
            {
                self.manual.insert(key.clone());
            }
            (true, false) => drop(self.manual.remove(key)),
            _ => {}
        }
        Some(result)
    }

    fn set_timer(&mut self, key: &Key, time: Option<Timestamp>) {
        let Some(family) = self.families.get_mut(key) else { return };
        if let Some(old) = std::mem::replace(&mut family.timer, time) {
            self.timers.remove(&(old, key.clone()));
        }
        self.timers.extend(time.map(|time| (time, key.clone())));
    }

    fn relist_pods(&mut self) {
        self.relisting = Some(self.tick());
        self.notices.push(Notice::RelistPods);
    }

    fn tick(&mut self) -> RequestId {
        let following = RequestId(self.next_id.0 + 1);
        std::mem::replace(&mut self.next_id, following)
    }
}

/// Moves a watch's position to the end of a list, which no healthy cluster puts behind it.
fn end_list(seen: &mut Option<Version>, version: Version, notices: &mut Vec<Notice>) {
    if seen.replace(version) > Some(version) {
        notices.push(Notice::Rewound);
    }
}
