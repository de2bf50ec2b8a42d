//! What a run makes of the replies to its requests.

use jobwright_model::ApiError;

use super::{
    context::{Context, is_worth_telling},
    run::Run,
    stale::Cause,
    step::{Learned, Purpose},
};
use crate::{
    cache::JobPods,
    request::{Reply, RequestId},
};

impl Run {
    pub(super) fn answered(
        &mut self,
        id: RequestId,
        purpose: Purpose,
        reply: Reply,
        pods: &mut JobPods,
        cx: &mut Context<'_>,
    ) -> Learned {
        match (purpose, reply) {
            (Purpose::Create(sent), reply) => {
                self.stale.note(Cause::PodsChanged, pods, cx.next_id);
                return self.creator.created(*sent, reply, &self.job, cx);
            }
            (Purpose::CheckPod(attempt), reply) => {
                self.stale.note(Cause::PodsChanged, pods, cx.next_id);
                return self.creator.checked(attempt, reply, &self.job, cx);
            }
            (Purpose::ReadJob, reply) => {
                self.reading.end_read("read_job", &reply, cx);
                if let Reply::Job(job) = reply {
                    self.stale.job_version.take_if(|outdated| *outdated <= job.version);
                    self.adoption.found_at.take_if(|found_at| *found_at <= id);
                    if job.id == self.job.id {
                        self.large_template.keep(&job);
                    }
                    return Learned::Job(job);
                }
            }
            (Purpose::ListPods(selector), reply) => {
                self.listing.end("list_pods", &reply, cx);
                if let Reply::Pods(listed, version) = reply {
                    self.pods_listed(id);
                    self.stale.note(Cause::PodsMissed, pods, cx.next_id);
                    return Learned::Pods(listed, version, selector);
                }
            }
            (Purpose::WriteStatus, Reply::Written(receipt)) => {
                if let Some(sent) = self.writer.accepted(id) {
                    self.accept(sent, receipt.version, pods, cx);
                }
            }
            (Purpose::WriteStatus, Reply::Failed(error)) => self.write_failed(id, &error, pods, cx),
            (Purpose::WriteStatus, _) => {
                self.write_failed(id, &ApiError::no_answer("unexpected reply"), pods, cx);
            }
            (Purpose::Adopt(uid), reply) => self.adoption.answered(&uid, &reply, &self.job, cx),
            (Purpose::Record(_), reply) => {
                self.publication.answered(&reply, cx);
                self.stale.note(Cause::RecordAnswered, pods, cx.next_id);
            }
            (Purpose::WritePod(_) | Purpose::RereadPod(_), _) => {}
        }
        Learned::Nothing
    }

    fn write_failed(
        &mut self,
        id: RequestId,
        error: &ApiError,
        pods: &mut JobPods,
        cx: &mut Context<'_>,
    ) {
        let Some(base) = self.writer.failed(id, error, cx) else { return };
        self.stale.note(Cause::StatusRefused, pods, cx.next_id);
        if let Some(sent) = self.writer.recognise(&self.job) {
            return self.accept(sent, self.job.version, pods, cx);
        }
        // A read tells whether the Job is really gone. Only a 404 that it has belied is reported.
        if error.is_conflict() || error.is_unclear() || error.is_not_found() {
            let outdated = (base == self.job.version).then_some(base);
            self.stale.note(Cause::JobDoubted(outdated), pods, cx.next_id);
        }
        let writer = &mut self.writer;
        let is_first_not_found = error.is_not_found() && writer.pause.failures() <= 1;
        if error.is_conflict() || error.is_unclear() || is_first_not_found {
            return;
        }
        if error.is_invalid() && error.message.contains("startTime") && !writer.strict_start_time {
            writer.strict_start_time = true;
            writer.pause.reset();
        } else if is_worth_telling(&writer.pause, error) {
            cx.warn(&self.job, "FailedUpdate", format!("Error updating status: {error}"));
        }
    }
}
