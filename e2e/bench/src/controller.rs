//! The processes under test.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jobwright_sandbox::{
    ApiAccess, Binaries, ControlPlane, ControllerManager, Jobwright, Metrics, Nats, NatsOptions,
    Process, Service, Usage,
};

use crate::plan::Contender;

/// The rate limit of the tuned built-in controller: never reached.
const TUNED_QPS: u32 = 5000;

/// A contender, and how a workload departs from its usual settings.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub contender: Contender,
    pub binaries: Option<&'a Binaries>,
    pub qps: Option<u32>,
    pub trackers: u32,
}

/// A running controller, which stops when dropped.
pub struct Controller {
    /// Just before its own processes were started. NATS is up by then, like the API server.
    pub started_at: Timestamp,
    processes: Processes,
}

enum Processes {
    Jobwright(Jobwright, Nats),
    BuiltIn(Box<ControllerManager>),
}

impl Controller {
    pub async fn start(plane: &ControlPlane, settings: Settings<'_>) -> Result<Self> {
        let qps = settings.qps.unwrap_or(TUNED_QPS);
        let (rate, burst) = (format!("--kube-api-qps={qps}"), format!("--kube-api-burst={qps}"));
        let flags: &[&str] = match settings.contender {
            Contender::Jobwright => return Self::jobwright(plane.kubeconfig(), settings).await,
            Contender::Tuned => &[&rate, &burst, "--concurrent-job-syncs=50"],
            Contender::Default => &[],
        };
        let started_at = Timestamp::now();
        let manager = Box::new(plane.start_builtin(flags).await?);
        Ok(Self { started_at, processes: Processes::BuiltIn(manager) })
    }

    pub async fn jobwright(kubeconfig: &Path, settings: Settings<'_>) -> Result<Self> {
        let binaries = settings.binaries.context("the services were not built")?.clone();
        let nats = Nats::start(NatsOptions::default()).await?;
        let access = ApiAccess::Direct(kubeconfig.to_owned());
        let mut services =
            Jobwright::new(binaries, access, &nats.url()).env("JOBWRIGHT_SCOPE", "all");
        if let Some(qps) = settings.qps {
            services = services.env("JOBWRIGHT_API_QPS", &qps.to_string());
        }
        for _ in 1..settings.trackers {
            services.add(Service::Tracker)?;
        }
        let started_at = Timestamp::now();
        let services = services.with_one_of_each().await?;
        Ok(Self { started_at, processes: Processes::Jobwright(services, nats) })
    }

    /// The sum over all its processes, NATS included.
    pub fn usage(&self) -> Result<Usage> {
        match &self.processes {
            Processes::Jobwright(..) => Ok(self.parts()?.into_iter().map(|(_, part)| part).sum()),
            Processes::BuiltIn(manager) => manager.usage(),
        }
    }

    /// The usage of each of Jobwright's programs. The built-in controller has no parts.
    pub fn parts(&self) -> Result<Vec<(&'static str, Usage)>> {
        let Processes::Jobwright(services, nats) = &self.processes else { return Ok(Vec::new()) };
        let mut parts = Vec::new();
        for service in Service::ALL {
            let replicas = services.replicas(service);
            let usage = replicas.iter().map(|replica| replica.usage()).sum::<Result<_>>()?;
            parts.push((service.name(), usage));
        }
        parts.push(("NATS", nats.nodes().map(Process::usage).sum::<Result<_>>()?));
        Ok(parts)
    }

    /// The samples of all of Jobwright's services.
    pub async fn metrics(&self) -> Result<Metrics> {
        let mut all = Metrics::default();
        if let Processes::Jobwright(services, _) = &self.processes {
            for service in Service::ALL {
                all.samples.extend(services.metrics(service).await?.samples);
            }
        }
        Ok(all)
    }

    /// Stops Jobwright cleanly, so that a successor need not wait for its Leases to run out.
    pub async fn stop(self) -> Result<()> {
        if let Processes::Jobwright(services, _) = &self.processes {
            for replica in services.all() {
                replica.terminate().await?;
            }
        }
        Ok(())
    }
}
