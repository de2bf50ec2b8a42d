//! A running Job's reconcile: the one request that matters most now.

use jobwright_model::{ApiError, Curve, Event};

use super::{
    context::{Context, Timer},
    large_template::LargeTemplate,
    pod_writes::PodWrites,
    run::Run,
    stale::Cause,
    status_writer::Load,
    step::{MAX_IN_FLIGHT, Purpose, Step},
};
use crate::{
    cache::JobPods,
    decide::{
        attempt, backoff,
        create::{self, Hold, Progress, Trust},
        index::{RoleIndex, View},
        memory,
        role::{Role, Rules},
        selection,
        status::{self, Circumstances},
        verdict,
    },
    decision::Decision,
    job::GROUP_TEMPLATE,
    naming::{self, ATTEMPTS},
    pod::Finalizers,
    request::Request,
};

/// This many new pods that the watch has not shown mean that it lags. An API server can accept
/// writes faster than it reports them, and every Job then waits behind the backlog.
const WATCH_LAG: u32 = 6;
/// So until the watch has caught up, a Job that is not alone keeps to this many pod requests.
const IN_FLIGHT_WHILE_LAGGING: usize = 4;

/// A Job's pods for the length of one reconcile.
struct Pods<'a> {
    cached: &'a mut JobPods,
    by_role: &'a RoleIndex,
    writes: &'a mut PodWrites,
}

impl Run {
    pub(super) fn reconcile(
        &mut self,
        cached: &mut JobPods,
        writes: &mut PodWrites,
        cx: &mut Context<'_>,
    ) -> Option<Step> {
        let unsupported = self.job.spec.unsupported();
        if !std::mem::replace(&mut self.warned, true) {
            let warning = unsupported.map(|(reason, message)| {
                Event::warning(self.job.object_ref(), reason, message).once()
            });
            let problems =
                self.job.problems.iter().map(|problem| problem.event(self.job.object_ref()));
            problems.chain(warning).for_each(|event| cx.event(event));
            if self.job.spec.template.as_ref().is_some_and(|template| template.lacks_group) {
                let message = format!(
                    "Jobwright makes no PodGroup for {GROUP_TEMPLATE}, so the pods are scheduled one by one"
                );
                cx.event(Event::warning(self.job.object_ref(), "NoPodGroup", message).once());
            }
        }
        // Pods that another controller left must not keep such a Job from being deleted.
        if unsupported.is_some() && (!self.job.deleting || cached.is_empty()) {
            self.stale.note(Cause::NotFollowed, cached, cx.next_id);
            return None;
        }
        if let Some(since) = self.stale.pods_since {
            let covered = cx.relisting.is_some_and(|asked| since <= asked);
            return (!covered && self.listing.begin(cx)).then(|| Step {
                request: Request::ListPods {
                    namespace: self.job.id.namespace.clone(),
                    selector: self.job.spec.selector.to_string(),
                },
                purpose: Purpose::ListPods(self.job.spec.selector.clone()),
            });
        }

        let by_role = self.refresh_roles(cached, writes, cx);
        let step = self.choose(&mut Pods { cached, by_role: &by_role, writes }, cx);
        self.by_role = Some(by_role);
        step
    }

    fn rules(&self, cx: &Context<'_>) -> Rules<'_> {
        Rules {
            job: &self.job,
            state: &self.state,
            lessons: &self.lessons,
            policy: &self.policy,
            managed: Finalizers::managed_in(cx.config.scope),
            closed: self.publication.begun,
            now: cx.now,
        }
    }

    fn view<'a>(&'a self, pods: &'a Pods<'_>, cx: &Context<'_>) -> View<'a> {
        View { rules: self.rules(cx), by_role: pods.by_role, pods: &pods.cached.tracked }
    }

    /// Brings the roles up to date with the pods, the policy and the time.
    fn refresh_roles(
        &mut self,
        cached: &mut JobPods,
        writes: &mut PodWrites,
        cx: &mut Context<'_>,
    ) -> RoleIndex {
        let policy = self.job.policies().or(&cx.inherited);
        match &self.by_role {
            Some(by_role) if policy == self.policy => {
                let overdue =
                    by_role.deadlines.iter().take_while(|(deadline, _)| *deadline <= cx.now);
                overdue.for_each(|(_, uid)| cached.touch(uid));
            }
            _ => self.stale.note(Cause::PolicyChanged, cached, cx.next_id),
        }
        self.policy = policy;

        let changes = cached.take_changes();
        if changes.all {
            self.warn_of_misfits(cx);
        }
        let kept = self.by_role.take().filter(|_| !changes.all);
        let rules = self.rules(cx);
        let mut by_role = kept.unwrap_or_else(|| RoleIndex::new(&rules));
        let findings = by_role.refresh(&changes.touched, &cached.tracked, &rules, |uid, write| {
            writes.set(uid, write);
        });
        if findings.lost_any || (changes.all && changes.any_removed) {
            self.stale.note(Cause::PodsMissed, cached, cx.next_id);
        }
        let expected = &mut self.creator.expected;
        expected.abandoned.extend(findings.lost);
        for attempt in &findings.present {
            expected.abandoned.remove(attempt);
        }
        if expected.settle(&by_role) || findings.changed || changes.all {
            self.stale.note(Cause::PodsChanged, cached, cx.next_id);
        }
        if let Some((deadline, uid)) = by_role.deadlines.first() {
            let is_active = by_role.class(uid).is_some_and(|class| class.role == Role::Running);
            cx.reached(if is_active { Timer::PendingTimeout } else { Timer::LostPod }, *deadline);
        }

        let pods = Pods { cached, by_role: &by_role, writes };
        if self.job.spec.backoff_limit_per_index.is_some() {
            let asked: Vec<_> =
                if changes.all { self.retries.keys().flatten().collect() } else { Vec::new() };
            for index in findings.slots.into_iter().chain(asked) {
                let wanted = backoff::of_index(self.view(&pods, cx), index);
                self.retries.want(Some(index), wanted, cx.now);
            }
        } else if changes.all && self.state.writer.is_empty() {
            self.state.streak = backoff::inherited_streak(self.view(&pods, cx));
        }
        by_role
    }

    fn warn_of_misfits(&mut self, cx: &mut Context<'_>) {
        let (job, policy) = (&self.job, &self.policy);
        let misfits = [
            memory::obstacle(job, policy)
                .map(|why| Decision::MemoryNotRaised.event(job.object_ref(), why)),
            selection::misfit(job, policy)
                .map(|why| Decision::IndexesRefused.event(job.object_ref(), why)),
        ];
        let told = std::mem::replace(&mut self.misfits, misfits.into_iter().flatten().collect());
        self.misfits.iter().filter(|it| !told.contains(it)).for_each(|it| cx.event(it.clone()));
    }

    fn choose(&mut self, pods: &mut Pods<'_>, cx: &mut Context<'_>) -> Option<Step> {
        let over = create::for_good(self.view(pods, cx));
        match (over, verdict::deadline(&self.job, cx.now)) {
            (Some(Hold::Failing), _) => self.stale.note(Cause::Failing, pods.cached, cx.next_id),
            (Some(Hold::Decided), _) | (_, None) => {}
            (_, Some(deadline)) => drop(cx.reached(Timer::Deadline, deadline)),
        }
        self.follow_backoff(over.is_none(), pods, cx);

        let must_read = self.stale.job_version.is_some()
            || (self.is_adopting() && self.adoption.found_at.is_some());
        must_read
            .then(|| self.read(cx))
            .flatten()
            .or_else(|| self.write_if_due(true, pods, cx))
            .or_else(|| self.pod_request(pods, cx).inspect(|_| self.writer.note_pod_request()))
            .or_else(|| self.write_if_due(false, pods, cx))
    }

    fn is_adopting(&self) -> bool {
        !self.job.deleting && self.adoption.is_waiting()
    }

    /// Keeps the questions to the scheduler going.
    fn follow_backoff(&mut self, may_start_pods: bool, pods: &Pods<'_>, cx: &mut Context<'_>) {
        let view = self.view(pods, cx);
        // A Job that could not use a retry does not ask for one: they may be rationed.
        let asking = self.retries.granted.contains(&None)
            || (may_start_pods && attempt::room(view, &self.creator.expected) > 0);
        let wanted = asking.then(|| backoff::of_job(view)).flatten();
        self.retries.want(None, wanted, cx.now);
        self.retries.tick(&self.job, self.policy.curve(), cx);
    }

    fn pod_request(&mut self, pods: &mut Pods<'_>, cx: &mut Context<'_>) -> Option<Step> {
        let may_adopt = self.is_adopting() && self.adoption.found_at.is_none();
        let urgent = self.creator.check(&self.job, cx);
        let urgent = urgent.or_else(|| may_adopt.then(|| self.adoption.adopt(&self.job, cx))?);
        let in_flight = self.creator.expected.pending.len() + pods.writes.in_flight();
        let gives_way = cx.has_company
            && pods.by_role.counts.unwatched >= WATCH_LAG
            && in_flight >= IN_FLIGHT_WHILE_LAGGING;
        if urgent.is_some() || gives_way {
            return urgent;
        }
        let managed = Finalizers::managed_in(cx.config.scope);
        [self.create_first, !self.create_first].into_iter().find_map(|create| {
            let step = if create {
                self.create(pods, cx)
            } else {
                pods.writes.next(&self.job.id, pods.cached, managed, cx)
            };
            self.create_first = !create || step.is_none();
            step
        })
    }

    fn create(&mut self, pods: &Pods<'_>, cx: &mut Context<'_>) -> Option<Step> {
        let progress = Progress {
            expected: &self.creator.expected,
            granted: &self.retries.granted,
            trust: match (self.stale.job_version, self.stale.job_since) {
                (Some(_), _) => Trust::Outdated,
                (None, Some(_)) => Trust::Unconfirmed,
                (None, None) => Trust::Current,
            },
            adopting: self.is_adopting(),
            limits: self.creator.limits(),
        };
        let next = create::next_pod(self.view(pods, cx), progress);
        if !matches!(next, Ok(_) | Err(Hold::SlowStart | Hold::StatusWriteFirst)) {
            self.large_template = LargeTemplate::default();
        }
        match next {
            Ok(plan) => {
                let Some(template) = self.large_template.whole(&self.job) else {
                    return self.large_template.reserve(&self.job, cx).then(|| self.read(cx))?;
                };
                return Some(self.creator.create(
                    plan,
                    &self.job,
                    template,
                    pods.by_role.counts,
                    cx,
                ));
            }
            Err(Hold::StatusWriteFirst) => return self.write(true, pods, cx),
            Err(Hold::Paused(until)) => drop(cx.reached(Timer::RequestRetry, until)),
            Err(Hold::Impossible(cause)) => {
                self.creator.refused(&ApiError::answer(422, cause), &self.job, cx);
            }
            Err(_) => {}
        }
        None
    }

    fn write_if_due(
        &mut self,
        competing: bool,
        pods: &Pods<'_>,
        cx: &mut Context<'_>,
    ) -> Option<Step> {
        let load = Load {
            active_pods: pods.by_role.counts.active,
            only_counters: pods.by_role.unrecorded.is_empty() && pods.by_role.counts.running > 0,
            is_first: self.job.status.start_time.is_none()
                && self.job.spec.active_deadline_seconds.is_none(),
            pod_requests_in_flight: !self.creator.expected.pending.is_empty()
                || pods.writes.in_flight() > 0
                || self.adoption.is_waiting(),
            competing,
        };
        self.writer.is_due(&mut self.stale, load, cx).then(|| self.write(false, pods, cx))?
    }

    /// Writes status if it has changed, or to `confirm` our view of the Job even if it has not.
    fn write(&mut self, confirm: bool, pods: &Pods<'_>, cx: &mut Context<'_>) -> Option<Step> {
        if self.stale.job_version.is_some()
            || self.publication.request.is_in_flight()
            || !self.writer.is_free(cx)
        {
            return None;
        }
        let (expected, adopting) = (&self.creator.expected, self.is_adopting());
        let circumstances = Circumstances {
            // A pod that has only lost its owner comes back, and its attempt must be unspent then.
            abandoned: expected.to_spend(pods.by_role).filter(|_| !adopting).collect(),
            expecting_pods: !expected.pending.is_empty() || adopting,
            pod_writes_fail: pods.writes.any_stuck(),
            strict_start_time: self.writer.strict_start_time,
            started_at: self.creator.started_at,
            kubernetes: cx.kubernetes,
            refused: self.creator.withdrawal.clone(),
            suspects: match self.policy.avoid_failed_nodes {
                Some(true) => cx.suspects.of(&self.job.id.namespace, cx.now),
                _ => Vec::new(),
            },
        };
        let (mut update, done) = status::next(self.view(pods, cx), &circumstances);
        // A stale view could publish a Job that the ledger recorded, and let go, long ago.
        if done && self.stale.job_since.is_none() {
            return self.finish(update, cx);
        }
        if !(confirm || done || update.changes(&self.job, &self.state, &self.lessons)) {
            self.stale.status_is_fresh();
            return None;
        }

        // The rest is worth storing, but not worth a write of its own.
        let state = &mut update.state;
        if let Some(streak) =
            state.streak.as_mut().filter(|it| Some(&**it) == self.state.streak.as_ref())
        {
            streak.granted |= self.retries.granted.contains(&None);
        }
        state.curve = Some(self.policy.curve()).filter(|curve| *curve != Curve::default());
        let mut unused = pods.by_role.taken.missing(ATTEMPTS);
        if !self.job.spec.is_indexed() && unused.nth(MAX_IN_FLIGHT).is_none() {
            // The numbers run out: start over with those whose pods are long gone.
            let names = pods.cached.tracked.iter().map(|tracked| &tracked.pod.name);
            let in_use = names.filter_map(|name| naming::attempt_of(&self.job.id, None, name));
            state.spent = in_use.filter(|number| state.spent.contains(*number)).collect();
        }
        Some(self.send(update, cx))
    }
}
