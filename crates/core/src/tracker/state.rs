//! All that a tracker holds, and the inputs that concern every Job.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use jobwright_events::{JobRef, RetryDue, RetryId, RetryScheduled, RetryTurn};
use jobwright_model::{
    Assignment, KubernetesVersion, ListMark, ListWatch, Uid, Version,
    policy::{Policies, Problem},
};
use smol_str::SmolStr;

use super::{coverage::Coverage, new_jobs::NewJobs, queue::Queue};
use crate::{
    cache::{Cache, Key},
    config::Config,
    decide::suspects::{Suspect, Suspects},
    notice::{Incident, Notice},
    reconcile::{
        context::{Context, Held, Timer},
        entry::{JobEntry, Reconciler},
        fallback::Fallback,
        lifecycle::Lifecycle,
        refusals::Refusals,
        retries::Word,
        stale::Cause,
        step::Purpose,
    },
    request::RequestId,
};

/// Up to this many Jobs that change hands get a list of their pods each; more share one of all.
const SEPARATE_LISTS: usize = 16;
/// A list of all pods costs about as much as one more separate list per this many pods.
const PODS_PER_SEPARATE_LIST: usize = 1000;

/// How much a tracker holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Gauges {
    /// Cached Jobs, finished and foreign ones included.
    pub jobs: usize,
    /// Cached pods.
    pub pods: usize,
    /// Unfinished Jobs that this replica runs.
    pub running: usize,
    /// Jobs that wait to be reconciled.
    pub queued: usize,
    /// Retries that wait for their time.
    pub retries_waiting: usize,
    /// Jobs whose questions no scheduler answers.
    pub retries_unanswered: usize,
    /// Finished Jobs whose record is not stored yet.
    pub unrecorded: usize,
}

/// The Job controller, without I/O.
///
/// Feed it with the `on_*` methods. Whenever a request may be sent, call [`Tracker::poll`]; after
/// either, pass on [`Tracker::take_notices`] and [`Tracker::take_incidents`]. Poll again by
/// [`Tracker::next_wake`] at the latest.
pub struct Tracker {
    pub(super) config: Config,
    defaults: Policies,
    pub(super) cache: Cache<Reconciler>,
    /// How many Jobs are running, on any replica, in each Namespace that has any.
    running_in: BTreeMap<SmolStr, usize>,
    /// The running Jobs with a manual selector, which any pod of their namespace may match.
    pub(super) manual: BTreeSet<Key>,
    /// Only those with annotations of ours.
    pub(super) namespaces: BTreeMap<SmolStr, Namespace>,
    pub(super) namespace_watch: ListWatch,
    pub(super) coverage: Coverage,
    /// How much of large templates each Namespace's Jobs hold, if any.
    template_bytes: BTreeMap<SmolStr, usize>,
    pub(super) assignment: Assignment,
    pub(super) new_jobs: NewJobs,
    bus_up: bool,
    kubernetes: Option<KubernetesVersion>,
    pub(super) queue: Queue,
    pub(super) timers: BTreeSet<(Timestamp, Key)>,
    pub(super) flights: BTreeMap<RequestId, Flight>,
    pub(super) next_id: RequestId,
    pub(super) notices: Vec<Notice>,
    pub(super) incidents: Vec<Incident>,
    fallback: Fallback,
    pub(super) refusals: Refusals,
    pub(super) suspects: Suspects,
    /// The Jobs that the resync has yet to decide afresh.
    pub(super) unaudited: BTreeSet<Key>,
}

/// What a Namespace's annotations say.
#[derive(Default)]
pub(super) struct Namespace {
    pub(super) policy: Policies,
    pub(super) problems: Vec<Problem>,
    pub(super) listed: ListMark,
}

/// A request that has no reply yet.
pub(super) struct Flight {
    pub(super) key: Key,
    pub(super) purpose: Purpose,
    pub(super) queued_at: Timestamp,
    pub(super) began: Timestamp,
    /// Whether the Job is Indexed, if it was running.
    pub(super) indexed: Option<bool>,
    /// The version that a status write is for.
    pub(super) base: Option<Version>,
}

impl Tracker {
    /// A tracker that knows nothing, owns nothing and has no bus.
    pub fn new(config: Config) -> Self {
        Self {
            defaults: config.defaults.into(),
            config,
            cache: Cache::new(),
            running_in: BTreeMap::new(),
            manual: BTreeSet::new(),
            namespaces: BTreeMap::new(),
            namespace_watch: ListWatch::default(),
            coverage: Coverage::default(),
            template_bytes: BTreeMap::new(),
            assignment: Assignment::default(),
            new_jobs: NewJobs::Unwatched,
            bus_up: false,
            kubernetes: None,
            queue: Queue::default(),
            timers: BTreeSet::new(),
            flights: BTreeMap::new(),
            next_id: RequestId(0),
            notices: Vec::new(),
            incidents: Vec::new(),
            fallback: Fallback::default(),
            refusals: Refusals::default(),
            suspects: Suspects::default(),
            unaudited: BTreeSet::new(),
        }
    }

    /// Gives it the cluster's default policies, those that [`Config::defaults`] cannot hold too.
    pub fn with_defaults(self, defaults: Policies) -> Self {
        Self { defaults, ..self }
    }

    /// Lets a retry go by itself once no scheduler has answered for this long past its due time.
    /// With `None`, as at first, it waits for ever.
    pub fn with_retry_fallback(mut self, patience: Option<Duration>) -> Self {
        self.fallback.patience = patience;
        self
    }

    /// Whether the first lists of Jobs, pods and Namespaces are in. It does nothing before.
    pub fn is_synced(&self) -> bool {
        let watches =
            [self.cache.job_watch, self.cache.horizons.shared.watch, self.namespace_watch];
        watches.iter().all(ListWatch::is_synced)
    }

    /// What there is to pass on.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// What has gone wrong since the last call.
    pub fn take_incidents(&mut self) -> Vec<Incident> {
        std::mem::take(&mut self.incidents)
    }

    /// Takes a new division of the work among replicas. Pass it also when a lapsed Lease is back
    /// and the division is the same: others will have run our Jobs meanwhile.
    ///
    /// Pass the first before the watch of Jobs starts, or the first new Job costs one more write.
    pub fn on_assignment(&mut self, assignment: Assignment) {
        for (key, entry) in &mut self.cache.entries {
            let owned = key.is_owned(&assignment);
            if owned || key.is_owned(&self.assignment) {
                self.queue.push(key);
            }
            if owned {
                entry.invalidate(Cause::PodsMissed, self.next_id);
            }
        }
        self.assignment = assignment;
        self.new_jobs.divided(self.next_id);
        if self.is_synced() && self.is_one_list_cheaper(|key| key.is_owned(&self.assignment)) {
            self.relist_pods(false);
        }
    }

    /// Says that the first list of Jobs may be of any age. `present` is a version of Jobs that was
    /// read consistently after the last [`Self::on_assignment`], if one could be.
    pub fn on_cached_start(&mut self, present: Option<Version>) {
        self.new_jobs = present.map_or(NewJobs::Doubted(self.next_id), NewJobs::After);
    }

    /// Whether no Job runs, on any replica, and nothing waits to be done.
    pub fn is_idle(&self) -> bool {
        self.is_synced()
            && self.running_in.is_empty()
            && self.timers.is_empty()
            && self.queue.len() == 0
    }

    /// Takes the state of the bus. Pass `true` after every reconnect, however short the gap.
    pub fn on_bus(&mut self, up: bool, now: Timestamp) {
        self.bus_up = up;
        for (key, entry) in self.cache.entries.iter_mut().filter(|_| up) {
            if let Some(run) = entry.run_mut() {
                run.bus_returned(now);
                self.queue.push(key);
            }
        }
    }

    /// Takes the version of the cluster, to write what that version's own controller would.
    /// While it is unknown, the tracker behaves as the oldest.
    pub fn on_kubernetes_version(&mut self, version: Option<KubernetesVersion>) {
        self.kubernetes = version;
    }

    /// Takes a scheduler's word that it holds a timer.
    pub fn on_scheduled(&mut self, message: &RetryScheduled, now: Timestamp) {
        self.hear(&message.retry, message.not_before, Word::NotYet(None), now);
    }

    /// The same, with the time at which a rate limit should let the retry go.
    pub fn on_turn(&mut self, RetryTurn { scheduled, turn_at, .. }: &RetryTurn, now: Timestamp) {
        self.hear(&scheduled.retry, scheduled.not_before, Word::NotYet(*turn_at), now);
    }

    /// Takes a scheduler's leave to retry.
    pub fn on_due(&mut self, message: &RetryDue, now: Timestamp) {
        self.hear(&message.retry, message.not_before, Word::Due, now);
    }

    fn hear(&mut self, retry: &RetryId, not_before: Timestamp, word: Word, now: Timestamp) {
        self.queue.now = now;
        let key = Key::of(&retry.job);
        if let Some(run) = self.cache.entries.get_mut(&key).and_then(|entry| entry.run_mut()) {
            run.retries.hear(retry, not_before, word, now);
            self.queue.push(&key);
        }
    }

    /// The nodes that are suspect for some Namespace.
    pub fn suspects(&self, now: Timestamp) -> Vec<Suspect> {
        self.suspects.all(now).cloned().collect()
    }

    /// Takes the [suspects](Self::suspects) of an earlier process, whose pods may be gone.
    pub fn on_suspects(&mut self, suspects: Vec<Suspect>) {
        self.suspects.restore(suspects);
    }

    /// How much it holds. The cost grows with the number of Jobs.
    pub fn gauges(&self) -> Gauges {
        let mut gauges =
            Gauges { pods: self.cache.pod_count(), queued: self.queue.len(), ..Gauges::default() };
        for (key, entry) in &self.cache.entries {
            gauges.jobs += usize::from(entry.version.is_some());
            let Some(run) = entry.lifecycle().run().filter(|_| key.is_owned(&self.assignment))
            else {
                continue;
            };
            let (waiting, unanswered) = run.retries.waiting();
            gauges.running += usize::from(entry.lifecycle().is_running());
            gauges.unrecorded +=
                usize::from(!entry.lifecycle().is_running() && run.is_unrecorded());
            gauges.retries_waiting += waiting;
            gauges.retries_unanswered += usize::from(unanswered && waiting > 0);
        }
        gauges
    }

    /// Every cached Job and pod with its version, for checks from outside.
    pub fn cached_versions(&self) -> impl Iterator<Item = (&Uid, Version)> {
        self.cache.entries.values().flat_map(|entry| {
            let pods =
                entry.pods.tracked.iter().map(|tracked| (&tracked.pod.uid, tracked.pod.version));
            entry.version.map(|version| (&entry.id.uid, version)).into_iter().chain(pods)
        })
    }

    /// The first timer of a Job, if it has any.
    pub fn timer_of(&self, job: &JobRef) -> Option<(Timestamp, Timer)> {
        self.cache.entries.get(&Key::of(job))?.reconciler.timer
    }

    pub(super) fn policy_of(&self, namespace: &SmolStr) -> Policies {
        self.namespaces.get(namespace).map(|known| known.policy.clone()).unwrap_or_default()
    }

    /// A Namespace's policies, over the cluster's defaults.
    pub(super) fn inherited_in(&self, namespace: &SmolStr) -> Policies {
        self.policy_of(namespace).or(&self.defaults)
    }

    /// Gives a Job's entry its context, and keeps track of whether the Job is running afterwards.
    pub(super) fn with_entry<T>(
        &mut self,
        key: &Key,
        now: Timestamp,
        act: impl FnOnce(&mut JobEntry, &mut Context<'_>) -> T,
    ) -> Option<T> {
        let inherited = self.inherited_in(&key.namespace);
        let entry = self.cache.entries.get_mut(key)?;
        let in_all = self.template_bytes.values().sum();
        let in_namespace = self.template_bytes.remove(&key.namespace).unwrap_or(0);
        let mut cx = Context {
            templates: Held { in_namespace, in_all },
            now,
            next_id: self.next_id,
            config: &self.config,
            inherited,
            bus_up: self.bus_up,
            kubernetes: self.kubernetes,
            has_company: self.running_in.values().take(2).sum::<usize>() > 1,
            running_in_namespace: self.running_in.get(&key.namespace).copied().unwrap_or(0),
            is_busy: self.queue.is_busy(self.assignment.members().len()),
            relisting: self.coverage.relisting(&key.namespace),
            notices: &mut self.notices,
            incidents: &mut self.incidents,
            fallback: &mut self.fallback,
            refusals: &mut self.refusals,
            suspects: &self.suspects,
            timer: None,
        };
        let was_running = entry.lifecycle().is_running();
        let held =
            |entry: &JobEntry| entry.lifecycle().run().map_or(0, |it| it.large_template.bytes);
        let others = in_namespace - held(entry);
        let result = act(entry, &mut cx);
        if others + held(entry) > 0 {
            self.template_bytes.insert(key.namespace.clone(), others + held(entry));
        }
        match (was_running, entry.lifecycle()) {
            (false, Lifecycle::Running(run)) => {
                *self.running_in.entry(key.namespace.clone()).or_default() += 1;
                let is_manual = !run.job.spec.selector.is_pinned_to(&key.uid);
                self.manual.extend(is_manual.then(|| key.clone()));
            }
            (true, lifecycle) if !lifecycle.is_running() => {
                match self.running_in.get_mut(&key.namespace) {
                    Some(count @ 2..) => *count -= 1,
                    _ => drop(self.running_in.remove(&key.namespace)),
                }
                self.manual.remove(key);
            }
            _ => {}
        }
        Some(result)
    }

    /// No healthy cluster ends a list behind where its watch had come.
    pub(super) fn check_list_end(&mut self, before: ListWatch, list: Version) {
        self.notices.extend((before.position() > Some(list)).then_some(Notice::Rewound));
    }

    /// Whether one list of all pods costs less than a list for each of the Jobs that need one.
    pub(super) fn is_one_list_cheaper(&self, among: impl Fn(&Key) -> bool) -> bool {
        let needy = self.cache.entries.iter().filter(|(key, entry)| {
            matches!(entry.lifecycle(), Lifecycle::Running(run) if run.needs_list())
                && !self.coverage.has_own_watch(&key.namespace)
                && among(key)
        });
        needy.count() > SEPARATE_LISTS + self.cache.pod_count() / PODS_PER_SEPARATE_LIST
    }

    pub(super) fn tick(&mut self) -> RequestId {
        let following = RequestId(self.next_id.0 + 1);
        std::mem::replace(&mut self.next_id, following)
    }
}
