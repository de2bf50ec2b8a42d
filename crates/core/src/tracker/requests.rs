//! Reconciling the queued Jobs, and routing the replies to what they ask for.

use jiff::Timestamp;

use super::{
    resync::audit,
    state::{Flight, Tracker},
};
use crate::{
    cache::{Key, Source},
    notice::{Count, Notice},
    reconcile::{
        context::Timer,
        step::{Learned, Step},
    },
    request::{Addendum, Reply, Request, RequestId},
};

impl Tracker {
    /// The next request, if there is anything to do.
    pub fn poll(&mut self, now: Timestamp) -> Option<(RequestId, Request)> {
        self.poll_where(now, |_| true)
    }

    /// Like [`Self::poll`], but only for the Namespaces that `may_send`. The others' Jobs keep
    /// their places and set no timer, so poll again when one of them may.
    pub fn poll_where(
        &mut self,
        now: Timestamp,
        may_send: impl Fn(&str) -> bool,
    ) -> Option<(RequestId, Request)> {
        if !self.is_synced() {
            return None;
        }
        self.queue.now = now;
        self.queue_due(now);
        loop {
            let next = self.queue.pop(|it| !self.coverage.awaits_list(it) && may_send(it));
            let (key, queued_at, audited) = match next {
                Some((key, queued_at)) => (key, queued_at, false),
                None => (self.next_to_audit(&may_send)?, now, true),
            };
            let owned = key.is_owned(&self.assignment);
            let Some((step, indexed, over, timer)) = self.with_entry(&key, now, |entry, cx| {
                let step =
                    if audited { audit(entry, owned, cx) } else { entry.reconcile(owned, cx) };
                entry.reconciler.in_flight += usize::from(step.is_some());
                let run = entry.lifecycle().run().filter(|_| entry.lifecycle().is_running());
                let indexed = run.map(|run| run.job.spec.is_indexed());
                (step, indexed, entry.is_over(cx), cx.timer)
            }) else {
                continue;
            };
            self.set_timer(&key, timer.filter(|_| !over));
            if over {
                self.cache.entries.remove(&key);
            }
            let Some(Step { request, purpose }) = step else { continue };
            self.queue.push(&key);
            // A slow ledger must not use up the namespace's room at the API server.
            if purpose.action().is_some() {
                self.queue.request_began(&key.namespace);
            }
            let id = self.tick();
            let base =
                if let Request::WriteStatus(write) = &request { Some(write.version) } else { None };
            self.flights.insert(id, Flight { key, purpose, queued_at, began: now, indexed, base });
            return Some((id, request));
        }
    }

    /// What else there is to a request that has no reply yet. Ask before sending it.
    pub fn addendum(&self, id: RequestId) -> Addendum {
        self.flights.get(&id).map(|flight| flight.purpose.addendum()).unwrap_or_default()
    }

    /// Reconciles none of a Namespace's queued Jobs until [`Self::take_back`]. Unlike one that
    /// [`Self::poll_where`] skips, it then costs a poll nothing.
    pub fn set_aside(&mut self, namespace: &str) {
        self.queue.order.set_aside(namespace.into());
    }

    /// Undoes [`Self::set_aside`].
    pub fn take_back(&mut self, namespace: &str) {
        self.queue.order.take_back(&namespace.into());
    }

    fn queue_due(&mut self, now: Timestamp) {
        while self.timers.first().is_some_and(|(time, _)| *time <= now) {
            if let Some((_, key)) = self.timers.pop_first() {
                self.queue.push(&key);
            }
        }
        self.refusals.call_due(now, |namespace, uid| {
            let key = Key { namespace: namespace.clone(), uid };
            let run = self.cache.entries.get_mut(&key).and_then(|entry| entry.run_mut());
            let waited = run.is_some_and(|run| run.creator.call());
            if waited {
                self.queue.push(&key);
            }
            waited
        });
    }

    /// When a timer runs out.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let timer = self.timers.first().map(|(time, _)| *time);
        timer.into_iter().chain(self.refusals.next_call()).min().filter(|_| self.is_synced())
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
            self.new_jobs.written(id, receipt.version);
        }
        let action = purpose.action().inspect(|_| self.queue.request_ended(&key.namespace));
        self.queue.push(&key);
        if let (Some(indexed), Some(action)) = (indexed, action) {
            self.notices.push(Notice::Count(Count::Sync {
                indexed,
                succeeded: !matches!(&reply, Reply::Failed(error) if !error.is_not_found()),
                action,
                waited: began.duration_since(queued_at).try_into().unwrap_or_default(),
                took: now.duration_since(began).try_into().unwrap_or_default(),
            }));
        }
        let learned =
            self.with_entry(&key, now, |entry, cx| entry.answered(id, purpose, reply, cx));
        match learned {
            None | Some(Learned::Nothing) => {}
            Some(Learned::Job(job)) => self.learn_job(*job, now),
            Some(Learned::Pod(pod)) => self.take_pod(*pod, Source::Reply, now),
            Some(Learned::Pods(pods, version, selector)) => {
                self.learn_pods(&key, pods, (version, selector), now);
            }
        }
    }

    fn set_timer(&mut self, key: &Key, timer: Option<(Timestamp, Timer)>) {
        let Some(entry) = self.cache.entries.get_mut(key) else { return };
        if let Some((old, _)) = std::mem::replace(&mut entry.reconciler.timer, timer) {
            self.timers.remove(&(old, key.clone()));
        }
        self.timers.extend(timer.map(|(time, _)| (time, key.clone())));
    }
}
