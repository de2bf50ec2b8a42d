//! A tracker's sweep of the pods that its watch leaves out. The real one comes back for ever; here
//! one is due only after something has changed, so that a run can come to rest.

use jobwright_core::Stray;

use super::{
    Bug, Input, Logic, Pid,
    watch::{is_labelled, pod_metadata},
};
use crate::{faults::LONGEST_FAULT, world::World};

impl World {
    pub(crate) fn expect_sweep(&mut self, pid: Pid) {
        if self.is_filtered(pid)
            && !self.has(Bug::NeverSweeps)
            && self.api.pods.iter().any(|(_, pod)| !is_labelled(pod))
            && !std::mem::replace(&mut self.processes[pid].sweep_is_due, true)
        {
            let delay = self.dice.delay(LONGEST_FAULT);
            self.send(pid, delay, Input::Sweep);
        }
    }

    pub(super) fn sweep(&mut self, pid: Pid) {
        let process = &mut self.processes[pid];
        process.sweep_is_due = false;
        let Logic::Tracker(tracker) = &mut process.logic else { return };
        let unlabelled = self.api.pods.iter().filter(|(_, pod)| !is_labelled(pod));
        for stray in unlabelled.filter_map(|(_, pod)| Stray::of(pod_metadata(pod))) {
            self.oracle.tally.note("watch", "sweep finds a pod");
            tracker.on_stray(&stray);
        }
    }
}
