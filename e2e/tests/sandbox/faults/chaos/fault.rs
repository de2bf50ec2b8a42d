//! The faults, each of which is undone after a while.

use std::{collections::BTreeMap, time::Duration};

use jobwright_e2e::*;
use rand::{Rng, RngExt, seq::SliceRandom};
use tokio::{sync::Mutex, time::sleep};

/// Up to twice the Lease, so that some faults cause a takeover and some do not.
const LONGEST_MILLIS: u64 = 6000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kill(Service),
    Freeze(Service),
    Terminate(Service),
    Partition(Service),
    RestartApiServer,
    ExpireWatches,
    LoseReplies,
    KillNats,
    KillNatsNode,
    FreezeNatsNode,
}

/// Dealt whole before it is shuffled again, so that even a short run meets every kind.
const DECK: [Kind; 20] = [
    Kind::Kill(Service::Tracker),
    Kind::Kill(Service::Tracker),
    Kind::Kill(Service::Tracker),
    Kind::Kill(Service::Tracker),
    Kind::Freeze(Service::Tracker),
    Kind::Freeze(Service::Tracker),
    Kind::Freeze(Service::Tracker),
    Kind::Terminate(Service::Tracker),
    Kind::Partition(Service::Tracker),
    Kind::Kill(Service::Scheduler),
    Kind::Freeze(Service::Scheduler),
    Kind::Kill(Service::Cleaner),
    Kind::Freeze(Service::Cleaner),
    Kind::RestartApiServer,
    Kind::ExpireWatches,
    Kind::LoseReplies,
    Kind::KillNats,
    Kind::KillNatsNode,
    Kind::KillNatsNode,
    Kind::FreezeNatsNode,
];

#[derive(Debug)]
pub struct Fault {
    pub kind: Kind,
    /// Which replica or node, modulo their number.
    victim: usize,
    lasts: Duration,
}

impl Fault {
    pub fn draw_all(rng: &mut impl Rng, count: usize) -> Vec<Self> {
        let mut faults = Vec::new();
        while faults.len() < count {
            let mut deck = DECK;
            deck.shuffle(rng);
            faults.extend(deck.map(|kind| Self {
                kind,
                victim: rng.random_range(0..6),
                lasts: millis(rng.random_range(0..LONGEST_MILLIS)),
            }));
        }
        faults.truncate(count);
        faults
    }
}

/// Lets faults overlap, except on the same replica, on NATS or on the API server.
pub struct Saboteur<'a> {
    lane: &'a Lane,
    replicas: BTreeMap<String, Mutex<()>>,
    nats: Mutex<()>,
    api_server: Mutex<()>,
}

impl<'a> Saboteur<'a> {
    pub fn new(lane: &'a Lane) -> Self {
        let all = lane.services().all();
        let replicas = all.iter().map(|one| (one.name().to_owned(), Mutex::new(()))).collect();
        Self { lane, replicas, nats: Mutex::new(()), api_server: Mutex::new(()) }
    }

    pub async fn strike(&self, fault: &Fault) {
        let struck = match fault.kind {
            Kind::Kill(service)
            | Kind::Freeze(service)
            | Kind::Terminate(service)
            | Kind::Partition(service) => self.strike_replica(service, fault).await,
            Kind::KillNats | Kind::KillNatsNode | Kind::FreezeNatsNode => {
                self.strike_nats(fault).await
            }
            Kind::RestartApiServer => {
                let _turn = self.api_server.lock().await;
                self.lane.plane().restart_api_server().await
            }
            Kind::ExpireWatches => {
                let watches = ["jobs", "pods"].map(|resource| self.lane.proxy.watches(resource));
                let lagging = watches[fault.victim % 2].hold();
                sleep(fault.lasts).await;
                for watch in watches {
                    watch.expire();
                }
                lagging.release();
                Ok(())
            }
            Kind::LoseReplies => {
                let writes = Match::any().when(|request| request.verb.is_write()).every(3);
                let rule = self.lane.proxy.on(writes, Action::FailReply(Failure::Disconnect));
                sleep(fault.lasts).await;
                rule.release();
                Ok(())
            }
        };
        struck.must(&format!("inflict and undo {fault:?}"));
    }

    async fn strike_replica(&self, service: Service, fault: &Fault) -> anyhow::Result<()> {
        let replicas = self.lane.services().replicas(service);
        let replica = &replicas[fault.victim % replicas.len()];
        let _turn = self.replicas[replica.name()].lock().await;
        anyhow::ensure!(replica.is_running(), "{} has ended by itself", replica.name());
        match fault.kind {
            Kind::Freeze(_) => {
                replica.freeze()?;
                sleep(fault.lasts).await;
                return replica.thaw();
            }
            Kind::Partition(_) => {
                let partition = self.lane.proxy.partition(replica.name());
                sleep(fault.lasts).await;
                partition.release();
                return Ok(());
            }
            Kind::Terminate(_) => {
                let status = replica.terminate().await?;
                anyhow::ensure!(status.success(), "it stopped with {status}");
            }
            _ => replica.kill(),
        }
        sleep(fault.lasts).await;
        replica.spawn()?;
        replica.healthy().await
    }

    async fn strike_nats(&self, fault: &Fault) -> anyhow::Result<()> {
        let _turn = self.nats.lock().await;
        let nats = self.lane.nats();
        let node = nats.node(fault.victim % 3);
        match fault.kind {
            Kind::KillNats => nats.kill(),
            Kind::KillNatsNode => node.kill(),
            _ => node.freeze()?,
        }
        sleep(fault.lasts).await;
        if fault.kind == Kind::FreezeNatsNode {
            node.thaw()?;
        }
        nats.start_all().await
    }
}
