//! What users and other controllers do to Jobs and pods.

use jobwright_core::{
    Job, Pod,
    job::{Condition, Spec},
    pod::{Labels, Owner, WATCHED_LABEL},
};

use super::{Body, DISRUPTED, JobId, OWN_LABEL, Propagation, api::uid, manifest};
use crate::{
    services::Service,
    trace::log,
    world::{Event, World},
};

const MOST_JOBS: usize = 6;

impl World {
    pub(crate) fn create_job(&mut self) {
        let uid = uid('j', self.api.jobs.count(), &mut self.dice);
        let (job, labels) = manifest::draw(&uid, self.now, &self.scenario, &mut self.dice);
        if self.api.find_job(&job.id.namespace, &job.id.name).is_err() {
            log!(
                self,
                "user",
                "creates {:?}: {:?} {:?}",
                job.id,
                job.spec,
                job.policies().annotations()
            );
            let earlier = (0..self.api.jobs.count()).map(|id| &self.api.jobs.last(id).id);
            if earlier
                .into_iter()
                .any(|id| id.name == job.id.name && id.namespace == job.id.namespace)
            {
                self.oracle.tally.note("user", "reuses a name");
            }
            self.oracle.job_created(&job, labels, &self.scenario);
            self.api.add_job(job);
        }
    }

    pub(crate) fn user_acts(&mut self) {
        if !self.is_stormy() {
            return;
        }
        self.within(2 * self.scenario.user_pause, Event::UserActs);
        let job = self.dice.any(self.api.jobs.iter().map(|(id, _)| id));
        let act = match job {
            Some(job) if self.dice.chance(85) => self.act_on(job),
            _ if self.api.jobs.count() < MOST_JOBS => {
                self.create_job();
                None
            }
            _ => None,
        };
        if let Some((act, job)) = act.zip(job) {
            log!(self, "user", "{act} of {}", self.api.jobs.last(job).id.uid);
            self.oracle.tally.note("user", act);
        }
    }

    fn act_on(&mut self, id: JobId) -> Option<&'static str> {
        let job = self.api.jobs.last(id).clone();
        match self.dice.number(0..=15) {
            0..=2 => {
                self.edit_spec(id, |spec| spec.suspend = !spec.suspend);
                Some("suspends or resumes")
            }
            3..=5 => {
                let size = self.dice.number(0..=5);
                let elastic = job.spec.is_indexed()
                    && job.spec.completions == Some(job.spec.parallelism)
                    && job.spec.success_policy.is_none()
                    && self.oracle.jobs[id].policy.only_indexes.is_none()
                    && self.dice.chance(70);
                self.edit_spec(id, |spec| {
                    spec.parallelism = size;
                    spec.completions = if elastic { Some(size) } else { spec.completions };
                });
                Some(if elastic { "changes completions" } else { "changes parallelism" })
            }
            6 => {
                let ttl = self.dice.pick(&[None, Some(0), Some(60)]);
                self.edit_spec(id, |spec| spec.ttl_seconds_after_finished = ttl);
                Some("changes the TTL")
            }
            7 => {
                self.api.edit_job(id, |_| {});
                Some("edits metadata")
            }
            8 => {
                self.api.edit_job(id, add_foreign_condition);
                Some("adds a condition")
            }
            9 | 10 if !job.deleting => {
                let (propagation, act) = self.dice.pick(&[
                    (Propagation::Background, "deletes in the background"),
                    (Propagation::Foreground, "deletes in the foreground"),
                    (Propagation::Orphan, "deletes and orphans"),
                ]);
                self.api.delete_job(id, propagation);
                Some(act)
            }
            11 if self.dice.chance(40) => {
                let pod = Pod {
                    namespace: job.id.namespace.clone(),
                    name: uid('s', self.api.pods.count(), &mut self.dice),
                    labels: Some(self.oracle.jobs[id].labels.clone()),
                    index: job.spec.is_indexed().then(|| self.dice.number(0..=3)),
                    ..Pod::default()
                };
                self.api.add_pod(pod, Body::default(), self.now, &mut self.dice);
                self.oracle.orphan_created();
                Some("makes a pod for adoption")
            }
            _ => self.act_on_a_pod(id),
        }
    }

    fn act_on_a_pod(&mut self, job: JobId) -> Option<&'static str> {
        let undeleted = self.api.pods_of(job).filter(|(_, pod)| pod.deleted_at.is_none());
        let id = self.dice.any(undeleted.map(|(id, _)| id))?;
        match self.dice.number(0..=11) {
            10 | 11 if !self.api.pods.last(id).has_ended() => {
                self.api.edit_pod(id, |pod| pod.owner = Owner::Nobody);
                self.oracle.pods[id].orphaned = true;
                Some("clears a pod's owner")
            }
            0 | 5 => {
                let key = self.dice.pick(&[WATCHED_LABEL, OWN_LABEL, OWN_LABEL]);
                let labels: Labels = [(key, "none")].into_iter().collect();
                self.api.edit_pod(id, |pod| pod.labels = Some(labels));
                self.oracle.relabelled(job, id);
                if self.replicas(Service::Tracker).next().is_none() {
                    self.oracle.tally.note("pod", "relabelled while no tracker runs");
                }
                Some(if key == OWN_LABEL { "takes the label off a pod" } else { "relabels a pod" })
            }
            1..=4 if !self.api.pods.last(id).has_ended() => {
                self.api.edit_pod(id, |pod| {
                    let condition = (DISRUPTED.into(), "True".into());
                    pod.trouble.get_or_insert_default().conditions.push(condition);
                });
                self.api.delete_pod(id, self.now);
                Some("evicts a pod")
            }
            _ => {
                self.api.delete_pod(id, self.now);
                Some("deletes a pod")
            }
        }
    }

    fn edit_spec(&mut self, id: JobId, edit: impl FnOnce(&mut Spec)) {
        let completions = self.api.jobs.last(id).spec.completions;
        self.api.edit_job(id, |job| {
            edit(&mut job.spec);
            job.generation += 1;
        });
        self.oracle.spec_changed(id, completions, &self.api.jobs.last(id).spec);
    }

    pub(crate) fn let_every_job_run(&mut self) {
        let paused =
            self.api.jobs.iter().filter(|(_, job)| job.spec.suspend || job.spec.parallelism == 0);
        for id in paused.map(|(id, _)| id).collect::<Vec<_>>() {
            self.edit_spec(id, |spec| {
                (spec.suspend, spec.parallelism) = (false, spec.parallelism.max(1));
            });
        }
    }
}

fn add_foreign_condition(job: &mut Job) {
    let r#type = format!("example.com/Note{}", job.status.conditions.len()).into();
    job.status.conditions.push(Condition {
        r#type,
        status: "False".into(),
        ..Condition::default()
    });
}
