//! Plays seeded random Jobs and histories to both controllers, and compares them after every step.
//!
//! `JOBWRIGHT_PARITY_SEEDS` names the seeds: one (`17`) or a range (`0..300`).

mod history;
mod mirror;
mod plan;
mod view;

use std::{collections::BTreeMap, ops::Range, time::Instant};

use futures::{StreamExt, stream};
use jobwright_e2e::*;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use self::{history::Move, mirror::Mirror, plan::Plan, view::View};

const DEFAULT_SEEDS: Range<u64> = 0..12;
/// Each step waits a second for the built-in controller, so speed comes from playing many at once.
const AT_ONCE: usize = 40;
/// After so many random steps, the history only works towards the Job's end.
const RANDOM_STEPS: usize = 14;
const MOST_STEPS: usize = 60;

/// One controller, and a copy of what it has done.
struct Side {
    mirror: Mirror,
    lane: Lane,
}

impl Side {
    async fn start(driver: Driver) -> Self {
        let lane = Lane::driven_by(driver).start().await;
        lane.node.on_termination(Termination::Hold);
        Self { mirror: Mirror::start(&lane), lane }
    }
}

/// How a history ended, and after how many steps.
type Ending = (String, usize);

async fn compare(sides: &[Side; 2], seed: u64) -> Result<Ending, String> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let (name, plan) = (format!("seed-{seed}"), Plan::draw(&mut random));
    let mut story = vec![format!("seed {seed}: {}", plan.job(&name).build()["spec"])];
    for side in sides {
        side.lane.create(plan.job(&name)).await;
    }
    for step in 0..MOST_STEPS {
        let view = match agree(sides, &name).await {
            Ok(view) => view,
            Err(difference) => return Err(format!("{}\n{difference}", story.join("\n"))),
        };
        if let Some(reason) = view.ending() {
            return Ok((reason, step));
        }
        let next = if step < RANDOM_STEPS {
            Move::draw(&mut random, &view)
        } else {
            Move::towards_the_end(&view)
        };
        story.push(format!("{view}\n{step}: {next:?}"));
        for side in sides {
            next.make(side, &name, step).await;
        }
    }
    Err(format!("{}\nthe Job does not end", story.join("\n")))
}

/// Waits until both controllers have nothing left to do and show the same.
async fn agree(sides: &[Side; 2], name: &str) -> Result<View, String> {
    let views = || sides.each_ref().map(|side| side.mirror.view(name));
    let (started, mut judged) = (Instant::now(), None);
    while started.elapsed() < PATIENCE {
        // Comparing on every round would starve the watches that feed the mirrors.
        let versions = Some(sides.each_ref().map(|side| side.mirror.versions(name)));
        if versions != judged
            && let [Some(theirs), Some(ours)] = views()
            && theirs == ours
            && ours.is_settled()
        {
            return Ok(ours);
        }
        judged = versions;
        tokio::time::sleep(millis(200)).await;
    }
    let [theirs, ours] = views().map(|view| view.expect("the watch never showed the Job"));
    Err(format!("built-in:\n{theirs}\nJobwright:\n{ours}"))
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("JOBWRIGHT_PARITY_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse::<u64>().must("read JOBWRIGHT_PARITY_SEEDS as N or N..M");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

// The nodes and watches get threads of their own, so that they keep up on a busy machine.
#[tokio::test(flavor = "multi_thread")]
async fn both_controllers_settle_alike_after_every_step() {
    assert!(!seeds().is_empty(), "JOBWRIGHT_PARITY_SEEDS names no seed");
    let sides = [Side::start(Driver::Builtin).await, Side::start(Driver::Claimed).await];
    let mut results = stream::iter(seeds())
        .map(async |seed| (seed, compare(&sides, seed).await))
        .buffer_unordered(AT_ONCE);

    let (mut endings, mut steps, mut differences) = (BTreeMap::<_, u32>::new(), 0, Vec::new());
    while let Some((seed, result)) = results.next().await {
        match result {
            Ok((reason, length)) => {
                println!("seed {seed}: {reason} after {length} steps");
                *endings.entry(reason).or_default() += 1;
                steps += length;
            }
            Err(difference) => {
                println!("{difference}\n");
                differences.push(seed);
            }
        }
    }
    println!("seeds {:?}: {steps} steps agreed, ending in {endings:?}", seeds());
    assert!(differences.is_empty(), "these seeds differ: {differences:?}");
}
