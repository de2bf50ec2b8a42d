//! The steps of a history. Every failure is dated back, so that no backoff has to be sat out.

use jiff::Timestamp;
use jobwright_e2e::*;
use rand::{RngExt, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use super::{
    Side,
    plan::{EXIT_CODES, SIGTERM},
    view::{PodView, Stage, View},
};
use crate::parity::support::{LONG_AGO, long_unready, old_exit, resume, running_since};

/// One step. A pod is named by its position in the [`View`].
#[derive(Clone, Debug)]
pub enum Move {
    Pod(usize, Fate),
    /// A merge patch of the Job's spec.
    Edit(Value),
    Resume,
    /// An edit that may cost pods. Their order of deletion is made unambiguous first.
    Resize(Value),
}

#[derive(Clone, Debug)]
pub enum Fate {
    BecomesReady,
    Restarts(i32),
    Exits { code: i32, container: &'static str, deleted: bool },
    IsEvicted,
    IsDeleted,
    IsDrained,
    StopsTerminating(i32),
    IsCollected,
}

impl Move {
    pub fn draw(random: &mut ChaCha8Rng, view: &View) -> Self {
        let mut moves = edits(random, view);
        for (position, pod) in view.pods.iter().enumerate() {
            let fates = fates(random, view, pod).into_iter();
            moves.extend(fates.map(|(weight, fate)| (weight, Self::Pod(position, fate))));
        }
        moves.choose_weighted(random, |(weight, _)| *weight).unwrap().1.clone()
    }

    pub fn towards_the_end(view: &View) -> Self {
        let first = |stage| view.pods.iter().position(|pod| pod.stage == stage);
        if let Some(position) = first(Stage::Terminating) {
            Self::Pod(position, Fate::StopsTerminating(SIGTERM))
        } else if let Some(position) = first(Stage::Active) {
            Self::Pod(position, Fate::Exits { code: 0, container: "main", deleted: false })
        } else if view.is_suspended() {
            Self::Resume
        } else {
            Self::Edit(json!({"parallelism": 2}))
        }
    }

    pub async fn make(&self, side: &Side, job: &str, step: usize) {
        let pods = side.mirror.pods_of(job);
        let play = async |position: usize, fate: &Fate| {
            // No two pods have been ready for the same time, and both sides agree on the order.
            let second = i64::try_from(step * 100 + position).unwrap();
            let life = fate.life(Timestamp::from_second(1_700_000_000 + second).unwrap());
            side.lane.play(&pods[position], life).await;
            side.mirror.pods.catch_up(&pods[position].name_any()).await;
        };
        let spec = match self {
            Self::Pod(position, fate) => return play(*position, fate).await,
            Self::Resume => {
                resume(&side.lane, job).await;
                return side.mirror.jobs.catch_up(job).await;
            }
            Self::Edit(spec) => spec,
            Self::Resize(spec) => {
                let mut ready = 0;
                for (position, pod) in pods.iter().enumerate().filter(|(_, pod)| pod.is_active()) {
                    ready += 1;
                    if PodView::of(pod).ready_since.is_none() {
                        play(position, &Fate::BecomesReady).await;
                    }
                }
                // A controller that never shows this fails the comparison that follows.
                let shown = async {
                    while side.mirror.job(job).unwrap().ready() != ready {
                        tokio::time::sleep(millis(100)).await;
                    }
                };
                let _ = tokio::time::timeout(PATIENCE, shown).await;
                spec
            }
        };
        side.lane.patch(job, json!({"spec": spec})).await;
        side.mirror.jobs.catch_up(job).await;
    }
}

impl Fate {
    fn life(&self, ready_since: Timestamp) -> Life {
        match *self {
            Self::BecomesReady => running_since(true, ready_since),
            Self::Restarts(count) => Life::new().restarts(count),
            Self::Exits { code, container, deleted } => {
                let life = Life::ends(old_exit(code).in_container(container));
                if deleted { life.delete() } else { life }
            }
            Self::IsEvicted => Life::ends(Outcome::evicted().ago(LONG_AGO)),
            Self::IsDeleted => long_unready().delete(),
            Self::IsDrained => long_unready().drain(),
            Self::StopsTerminating(code) => Life::new().finish_terminating(old_exit(code)),
            Self::IsCollected => Life::new().delete(),
        }
    }
}

/// What may happen to a pod next, with weights.
fn fates(random: &mut ChaCha8Rng, view: &View, pod: &PodView) -> Vec<(u32, Fate)> {
    let (code, deleted) = (*EXIT_CODES.choose(random).unwrap(), random.random_bool(0.3));
    let container = if random.random_bool(0.2) { "init" } else { "main" };
    match pod.stage {
        Stage::Active => vec![
            (if pod.ready_since.is_none() { 4 } else { 0 }, Fate::BecomesReady),
            (if view.restarts_on_failure() { 6 } else { 0 }, Fate::Restarts(pod.restarts + 1)),
            (5, Fate::Exits { code: 0, container: "main", deleted }),
            (5, Fate::Exits { code, container, deleted }),
            (1, Fate::IsEvicted),
            (2, Fate::IsDeleted),
            (1, Fate::IsDrained),
        ],
        Stage::Terminating => vec![
            (4, Fate::StopsTerminating(SIGTERM)),
            (2, Fate::StopsTerminating(0)),
            (if pod.tracked { 2 } else { 0 }, Fate::StopsTerminating(code)),
        ],
        Stage::Ended => vec![(1, Fate::IsCollected)],
        Stage::Lingering => Vec::new(),
    }
}

/// What a user may do to the Job next, with weights.
fn edits(random: &mut ChaCha8Rng, view: &View) -> Vec<(u32, Move)> {
    let (suspended, size) = (view.is_suspended(), random.random_range(1..=6));
    // The API server checks these fields against `completions`.
    let elastic = view.is_indexed() && view.spec.success_policy.is_none();
    vec![
        match (suspended, view.has_verdict()) {
            (true, false) => (15, Move::Resume),
            _ => (4, Move::Edit(json!({"suspend": !suspended}))),
        },
        (5, Move::Resize(json!({"parallelism": random.random_range(0..=5)}))),
        (
            if elastic { 4 } else { 0 },
            Move::Resize(json!({"parallelism": size, "completions": size})),
        ),
        (
            u32::from(!suspended && random.random_bool(0.4)),
            Move::Edit(json!({"activeDeadlineSeconds": 0})),
        ),
    ]
}
