//! Jobs that are slow or stuck. Every replica looks at all of them, and the spool takes each once.

use std::{collections::HashSet, time::Duration};

use futures::future::OptionFuture;
use jiff::Timestamp;
use jobwright_explain::{State, Surveyed, explain_job, failures::Failures};
use jobwright_model::policy::{Occasion, Policies};
use tokio::time::sleep;
use tracing::debug;

use super::{Intake, is_cron_job};
use crate::{
    audience::Audience,
    metrics::Census,
    notification::{self, Draft, Running},
};

const LONGEST_INTERVAL: Duration = Duration::from_secs(15);
/// So many stuck Jobs are read afresh in one round, for the causes that only Events give.
const READ_AFRESH: usize = 20;

/// The ids of notifications, and of Warnings, whose cause held in the last round.
#[derive(Default)]
struct Memory {
    told: HashSet<String>,
    /// One watch may be a moment behind another, so a Job must look stuck twice.
    suspected: HashSet<String>,
}

struct Due<'a> {
    id: String,
    occasion: Occasion,
    audience: Audience<'a>,
    job: Running,
}

impl Intake<'_> {
    pub(super) async fn watch_running_jobs(&self) {
        let mut memory = Memory::default();
        loop {
            let (before, now) = (std::mem::take(&mut memory), Timestamp::now());
            let (mut census, mut due) = (Census::default(), Vec::new());
            let mut found = Vec::new();
            self.mirror
                .survey(|it| {
                    if it.explanation.main.state != State::NotOurs {
                        found.push(self.sight(it, now, &mut census));
                    }
                })
                .await;
            self.parts.metrics.show(census);
            for sighting in found {
                due.extend(self.judge(sighting, &before, &mut memory));
            }
            for (number, due) in due.into_iter().enumerate() {
                let id = due.id.clone();
                if Box::pin(self.tell_of(due, number < READ_AFRESH, now)).await {
                    memory.told.insert(id);
                }
            }
            sleep(LONGEST_INTERVAL.min(self.parts.settings.stuck_after.0 / 4)).await;
        }
    }

    /// What is needed of a Job once the mirror is let go.
    fn sight(&self, it: Surveyed<'_>, now: Timestamp, census: &mut Census) -> Sighting {
        let Surveyed { job, written, explanation, .. } = it;
        let stuck = explanation
            .obstacle
            .as_ref()
            .filter(|it| it.has_lasted(self.parts.settings.stuck_after.0, now));
        let stuck_id = stuck.map(|obstacle| notification::stuck_id(&job.id, obstacle.since));
        census.count(&explanation, stuck_id.is_some(), now);
        let started_at = job.status.start_time.filter(|_| !job.spec.suspend);
        let (owner, ran_for) =
            (written.owner(), started_at.map(|it| now.duration_since(it)).unwrap_or_default());
        let running = Running { explanation, owner, ran_for, failures: Failures::of_job(job, []) };
        Sighting { running, policies: job.policies(), stuck_id, object: job.object_ref() }
    }

    /// A Job that is both stuck and slow is told of as slow in the next round.
    fn judge(&self, sighting: Sighting, before: &Memory, memory: &mut Memory) -> Option<Due<'_>> {
        let Sighting { running: job, policies, stuck_id, object } = sighting;
        let id = &job.explanation.job;
        let of_cron_job = job
            .owner
            .as_ref()
            .filter(|it| is_cron_job(it))
            .and_then(|owner| self.cron_job(id, owner));
        let of_namespace =
            self.mirror.namespace(&id.namespace).map(|it| Policies::of_namespace(&it).0);
        let chosen =
            policies.or(&of_cron_job.unwrap_or_default()).or(&of_namespace.unwrap_or_default());
        let audience = self.audience(&id.namespace, &chosen);
        let mut is_news =
            |id: &String| !(before.told.contains(id) && memory.told.insert(id.clone()));

        let stuck = stuck_id.filter(|id| audience.wants(Occasion::Stuck) && is_news(id));
        let slow = audience
            .finds_slow(job.ran_for)
            .then(|| notification::id(id, Occasion::Slow))
            .filter(&mut is_news);
        let warning =
            (!audience.refused.is_empty()).then(|| format!("{}{:?}", id.uid, audience.refused));
        if let Some(warning) = warning.filter(is_news) {
            self.report_refused(object, &audience);
            memory.told.insert(warning);
        }
        memory.suspected.extend(stuck.clone());
        let stuck =
            stuck.filter(|id| before.suspected.contains(id)).map(|id| (id, Occasion::Stuck));
        let (id, occasion) = stuck.or(slow.map(|id| (id, Occasion::Slow)))?;
        Some(Due { id, occasion, audience, job })
    }

    /// Tells whether it is in the spool.
    async fn tell_of(
        &self,
        Due { occasion, audience, mut job, .. }: Due<'_>,
        may_read: bool,
        now: Timestamp,
    ) -> bool {
        let id = job.explanation.job.clone();
        let fresh = may_read.then(|| explain_job(self.mirror.reader(), &id.namespace, &id.name));
        let fresh = OptionFuture::from(fresh).await;
        // The mirror may be behind. If the Job did run long, its record says so.
        let is_over = match &fresh {
            Some(Ok(fresh)) => {
                fresh.job != id || matches!(fresh.main.state, State::Succeeded | State::Failed)
            }
            Some(Err(error)) => error.is_not_found(),
            None => false,
        };
        if is_over {
            return false;
        }
        if let Some(Ok(fresh)) = fresh {
            // It is told of under the id that every replica's mirror gives it.
            if fresh.obstacle.is_none() && occasion == Occasion::Stuck {
                return false;
            }
            let since = job.explanation.obstacle.as_ref().map(|obstacle| obstacle.since);
            job.explanation = fresh;
            job.explanation.obstacle.iter_mut().zip(since).for_each(|(it, since)| it.since = since);
        }
        let draft = match occasion {
            Occasion::Stuck => Draft::stuck(job, now),
            _ => Some(Draft::slow(job, audience.expected_duration, now)),
        };
        let Some(draft) = draft else { return false };
        let told = self.tell(&audience, draft).await;
        told.inspect_err(|error| debug!(%error, "cannot spool a notification; trying again"))
            .is_ok()
    }
}

struct Sighting {
    running: Running,
    policies: Policies,
    stuck_id: Option<String>,
    object: jobwright_model::ObjectRef,
}
