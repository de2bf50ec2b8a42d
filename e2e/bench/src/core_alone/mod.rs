//! The tracker's logic with no API server, at sizes that a small one could not serve.

pub mod wire;
mod world;

use std::{env, time::Duration};

use anyhow::{Result, ensure};
use jobwright_sandbox::Process;
use serde::{Deserialize, Serialize};

use self::world::World;
use crate::{
    figure::{self, Figure, Measured, float},
    host,
    plan::Scale,
};

const LIVE_PODS: [u32; 3] = [1000, 10_000, 100_000];
/// Pods that end and are replaced while the time is taken.
const TURNOVER: u32 = 10_000;

/// Microseconds per pod event, and the memory per live pod.
#[derive(Serialize, Deserialize)]
pub struct Cost {
    decoding: f64,
    deciding: f64,
    encoding: f64,
    bytes_per_pod: f64,
}

impl Cost {
    fn total(&self) -> f64 {
        self.decoding + self.deciding + self.encoding
    }
}

/// Measures each size in a process of its own, since memory freed by one would hide the next's.
pub async fn compare(scale: Scale) -> Result<Measured> {
    let mut costs = Vec::new();
    for pods in LIVE_PODS.map(|pods| scale.of(pods)) {
        let process = Process::new("core", env::current_exe()?)?;
        process.args([format!("--core-pods={pods}"), format!("--scale={}", scale.0)]).spawn()?;
        ensure!(process.wait().await?.success(), "{}", process.log_tail(5));
        costs.push((pods, serde_json::from_str::<Cost>(&process.log())?));
    }
    let mut figures = Vec::new();
    let mut add =
        |name: &str, unit: &str, value: fn(&Cost) -> f64| {
            figures.extend(costs.iter().map(|(pods, cost)| {
                Figure::new(format!("{name}, {pods} pods"), value(cost), unit)
            }));
        };
    add("one pod event", "µs", Cost::total);
    add("decoding", "µs", |cost| cost.decoding);
    add("deciding", "µs", |cost| cost.deciding);
    add("encoding requests", "µs", |cost| cost.encoding);
    add("cache", "bytes per pod", |cost| cost.bytes_per_pod);
    if let [(_, fewest), .., (_, most)] = costs.as_slice() {
        figures.push(Figure::new(figure::GROWTH, most.total() / fewest.total(), "×"));
    }
    let description = format!("one Indexed Job in which {} pods are replaced", scale.of(TURNOVER));
    Ok(Measured { description, figures })
}

/// Fills a Job with `pods` live pods, then times their turnover.
pub fn measure(pods: u32, scale: Scale) -> Result<Cost> {
    let turnover = scale.of(TURNOVER);
    let mut world = World::new(pods, pods + turnover)?;
    let empty = host::own_heap()?;
    world.run_until_quiet()?;
    let bytes = host::own_heap()?.saturating_sub(empty);

    world.take_spent();
    for _ in 0..turnover {
        world.end_a_pod()?;
    }
    world.run_until_quiet()?;
    world.verify(pods, turnover)?;
    let spent = world.take_spent();
    let each = |time: Duration| time.as_secs_f64() * 1e6 / f64::from(spent.pod_events);
    Ok(Cost {
        decoding: each(spent.decoding),
        deciding: each(spent.deciding),
        encoding: each(spent.encoding),
        bytes_per_pod: float(bytes) / f64::from(pods),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pod_that_ends_is_counted_released_and_replaced() {
        let mut world = World::new(10, 40).unwrap();
        world.run_until_quiet().unwrap();
        assert_eq!(world.take_spent().pod_events, 10);
        for _ in 0..30 {
            world.end_a_pod().unwrap();
        }
        world.run_until_quiet().unwrap();
        world.verify(10, 30).unwrap();
        assert_eq!(world.take_spent().pod_events, 3 * 30);
    }
}
