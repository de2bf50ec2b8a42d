//! What a piece of work cost, in time, requests and CPU.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    cluster::Cluster,
    controller::Controller,
    figure::{self, Figure},
    host,
    requests::Requests,
};

/// Readings from just before the work.
pub struct Meter<'a> {
    cluster: &'a Cluster,
    controller: &'a Controller,
    requests: Requests,
    cpu: Cpu,
    began: Timestamp,
}

struct Cpu {
    controller: Duration,
    api_server: Duration,
    etcd: Duration,
    /// The node, the observer, the load generator and housekeeping.
    rest: Duration,
}

impl Cpu {
    fn read(Cluster { plane, .. }: &Cluster, controller: &Controller) -> Result<Self> {
        let housekeeping = plane.housekeeping().map(|manager| manager.usage()).transpose()?;
        Ok(Self {
            controller: controller.usage()?.cpu,
            api_server: plane.api_server().usage()?.cpu,
            etcd: plane.etcd().usage()?.cpu,
            rest: host::own_cpu()? + housekeeping.unwrap_or_default().cpu,
        })
    }

    fn total(&self) -> Duration {
        self.controller + self.api_server + self.etcd + self.rest
    }
}

impl<'a> Meter<'a> {
    pub async fn start(cluster: &'a Cluster, controller: &'a Controller) -> Result<Self> {
        let requests = cluster.requests().await?;
        let cpu = Cpu::read(cluster, controller)?;
        Ok(Self { cluster, controller, requests, cpu, began: Timestamp::now() })
    }

    /// For work that starts by the clock.
    pub fn timed_from(self, began: Timestamp) -> Self {
        Self { began, ..self }
    }

    /// The figures for `count` of `unit`, the last of which has just `ended`.
    ///
    /// The controller's writes and CPU are read once it has gone quiet. The others' CPU is read at
    /// once, as finding out when that is costs them some.
    pub async fn finish(self, ended: Timestamp, count: u32, unit: &str) -> Result<Vec<Figure>> {
        let (before, after) = (&self.cpu, Cpu::read(self.cluster, self.controller)?);
        let requests = self.cluster.settle().await?.since(self.requests);
        let settled = self.controller.usage()?.cpu;

        let (count, seconds) = (f64::from(count), ended.duration_since(self.began).as_secs_f64());
        let each = |name, total: f64| Figure::new(name, total / count, format!("per {unit}"));
        let spent = |from, to: Duration| to.saturating_sub(from).as_secs_f64();
        let cpu = |name, from, to| {
            Figure::new(name, spent(from, to) * 1000.0 / count, format!("ms per {unit}"))
        };
        Ok(vec![
            Figure::new(figure::DURATION, seconds, "s"),
            Figure::new(figure::RATE, count / seconds, format!("{unit}s/s")),
            each(figure::WRITES, requests.work() + requests.lease_writes),
            each(figure::OBJECT_WRITES, requests.pod_writes + requests.job_writes),
            each("Job writes", requests.job_writes),
            each("Event writes", requests.event_writes),
            each("refused writes", requests.refused),
            each("reads", requests.reads),
            cpu(figure::CPU, before.controller, settled),
            cpu(figure::SERVER_CPU, before.api_server, after.api_server),
            cpu("etcd CPU", before.etcd, after.etcd),
            cpu("harness CPU", before.rest, after.rest),
            Figure::new("busy in all", spent(before.total(), after.total()) / seconds, "cores"),
        ])
    }
}
