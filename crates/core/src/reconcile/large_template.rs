//! A template that is too large to cache is read when pods are to be made from it, and dropped
//! afterwards. There is room for only so many bytes of them at a time.

use std::{sync::Arc, time::Duration};

use jobwright_model::after;

use super::context::{Context, Held, Timer};
use crate::job::{Job, Template};

const ROOM_IN_NAMESPACE: usize = 8 << 20;
const ROOM_IN_ALL: usize = 64 << 20;
/// How soon a Job that has found no room looks again.
const PAUSE: Duration = Duration::from_millis(100);

/// Half of the room is kept for Namespaces that hold none, so that a few whose creates hang cannot
/// take it all.
fn has_room(Held { in_namespace, in_all }: Held) -> bool {
    let room = if in_namespace == 0 { ROOM_IN_ALL } else { ROOM_IN_ALL / 2 };
    in_namespace < ROOM_IN_NAMESPACE && in_all < room
}

#[derive(Debug, Default)]
pub(crate) struct LargeTemplate {
    /// The room that it takes, from before it is read.
    pub(crate) bytes: usize,
    /// The Job's generation, and its template then.
    whole: Option<(u64, Arc<Template>)>,
}

impl LargeTemplate {
    /// The template to make a pod from. `None` if the Job has to be read for it.
    pub(super) fn whole(&self, job: &Job) -> Option<Arc<Template>> {
        let read = self.whole.as_ref().filter(|(generation, _)| *generation == job.generation);
        let cached = job.spec.template.as_ref().filter(|it| it.abridged_from.is_none());
        cached.or(read.map(|(_, template)| template)).cloned()
    }

    /// Tells whether there is room to read it.
    pub(super) fn reserve(&mut self, job: &Job, cx: &mut Context<'_>) -> bool {
        if self.bytes == 0 && !has_room(cx.templates) {
            cx.reached(Timer::RequestRetry, after(cx.now, PAUSE));
            return false;
        }
        self.bytes = job.spec.template.as_ref().and_then(|it| it.abridged_from).unwrap_or(1);
        true
    }

    /// Takes the reply to a read of the Job.
    pub(super) fn keep(&mut self, job: &Job) {
        let whole = job.spec.template.clone().filter(|_| self.bytes > 0);
        self.whole = whole.map(|template| (job.generation, template));
    }
}
