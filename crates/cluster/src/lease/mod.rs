//! Replicas find each other through Leases, one each.
//!
//! Leases only divide the work. For a moment two replicas may both own an object, so whatever
//! must happen once needs a precondition of its own.

mod own;
mod roster;

use std::time::Duration;

use jiff::Timestamp;
use jobwright_model::{ApiError, Assignment, policy::Policy};
use opentelemetry::global;
use own::OwnLease;
use roster::Roster;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::{debug, info, warn};

use crate::{Api, Call, ClusterSettings, Resource, Watch};

/// The label whose value names the service that a Lease belongs to.
pub const SERVICE_LABEL: &str = "jobwright.dev/service";
/// The annotation in which a replica states its scope.
pub const SCOPE_ANNOTATION: &str = "jobwright.dev/scope";
/// The annotation that is `true` on the Lease of a replica that only reports.
pub const DRY_RUN_ANNOTATION: &str = "jobwright.dev/dry-run";

const RENEWALS_PER_DURATION: u32 = 5;
const RETRY: Duration = Duration::from_millis(500);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// The settings that a replica states on its Lease, where the kubectl plugin reads them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stated {
    /// The cluster's policies, as far as this service applies them.
    pub defaults: Policy,
    /// Whether it only reports what it would do.
    pub dry_run: bool,
}

/// This replica's place among its peers.
pub struct Membership {
    lease: OwnLease,
    held_until: watch::Receiver<Instant>,
    assignment: watch::Receiver<Assignment>,
    tasks: JoinSet<()>,
}

impl Membership {
    /// Takes a Lease and follows the peers', however long the API server takes to appear.
    pub fn join(
        api: &Api,
        service: &str,
        port: u16,
        settings: &ClusterSettings,
        stated: &Stated,
    ) -> Self {
        let lease = OwnLease::new(api, service, port, settings, stated);
        let (renewed, held_until) = watch::channel(Instant::now());
        let (assigned, assignment) = watch::channel(Assignment::default());
        let peers = Call::list(&Resource::LEASES, &lease.namespace)
            .query("labelSelector", &format!("{SERVICE_LABEL}={service}"))
            .unpaced();
        let mut tasks = JoinSet::new();
        tasks.spawn(keep(lease.clone(), renewed));
        tasks.spawn(follow(lease.clone(), Watch::start(api, peers), held_until.clone(), assigned));
        Self { lease, held_until, assignment, tasks }
    }

    /// Whether the Lease is held. Ask before each write: a process that was frozen has an old
    /// [`Assignment`] until it has run for a moment.
    pub fn is_held(&self) -> bool {
        *self.held_until.borrow() > Instant::now()
    }

    /// A readiness check: the Lease is held and the peers are known.
    pub fn probe(&self) -> impl Fn() -> bool + Send + 'static {
        let assignment = self.assignment.clone();
        move || !assignment.borrow().members().is_empty()
    }

    /// Waits for a new division of the work. It is empty while the Lease is not held, and is
    /// announced again when a lapsed Lease is back. Cancelling the wait loses nothing.
    pub async fn changed(&mut self) -> Assignment {
        if self.assignment.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.assignment.borrow_and_update().clone()
    }

    /// Deletes the Lease, so that the peers take over at once. Stop writing first.
    pub async fn leave(mut self) {
        self.tasks.shutdown().await;
        if let Err(error) = within(LEAVE_TIMEOUT, self.lease.give_up()).await {
            warn!(%error, "cannot give up the Lease; peers take over when it expires");
        }
    }
}

async fn within(
    limit: Duration,
    step: impl Future<Output = Result<(), ApiError>>,
) -> Result<(), ApiError> {
    timeout(limit, step)
        .await
        .unwrap_or_else(|_| Err(ApiError::no_answer(format!("no answer within {limit:?}"))))
}

async fn keep(mut lease: OwnLease, held_until: watch::Sender<Instant>) {
    let period = lease.duration / RENEWALS_PER_DURATION;
    loop {
        let began = Instant::now();
        match within(period * 2, lease.renew()).await {
            Ok(()) => {
                // We stop a period before the peers give us up, counting from before they heard.
                held_until.send_replace(began + lease.duration.saturating_sub(period));
                sleep_until(began + period).await;
            }
            Err(error) => {
                warn!(namespace = lease.namespace, lease = %lease.name, %error, "cannot renew the Lease");
                sleep(error.retry_after.unwrap_or(RETRY).min(period)).await;
            }
        }
    }
}

async fn follow(
    lease: OwnLease,
    mut leases: Watch<roster::Lease>,
    mut held_until: watch::Receiver<Instant>,
    assignment: watch::Sender<Assignment>,
) {
    let replicas = global::meter("jobwright")
        .u64_gauge("jobwright_replicas")
        .with_description(
            "Live replicas of this service as this one sees them; 0 while its Lease is not held",
        )
        .build();
    let mut roster = Roster::default();
    let mut until = Instant::now();
    let mut burials = JoinSet::new();
    loop {
        let now = Instant::now();
        let lapsed = until <= now;
        until = *held_until.borrow_and_update();
        let working = until > now && roster.is_whole();
        let members = roster.live(now).cloned().chain([lease.name.clone()]).filter(|_| working);
        let next = Assignment::new(lease.name.clone(), members);
        replicas.record(next.members().len() as u64, &[]);
        if next != *assignment.borrow() || (lapsed && working) {
            info!(replicas = next.members().len(), "the division of work changed");
            assignment.send_replace(next);
        }

        while burials.try_join_next().is_some() {}
        // After a lapse our view of the others is as old as their view of us.
        if working && !lapsed && burials.is_empty() {
            for (name, dead) in roster.dead(now).filter(|(name, _)| **name != lease.name) {
                let call = Call::delete(
                    &Resource::LEASES,
                    &lease.namespace,
                    name,
                    &dead.uid,
                    Some(dead.version),
                    None,
                );
                let deleted = lease.api.run(call.unpaced());
                burials.spawn(async {
                    let outcome = deleted.await;
                    debug!(?outcome, "asked to remove a dead replica's Lease");
                    sleep(RETRY).await;
                });
            }
        }

        let wake = roster.next_expiry(now).into_iter().chain((until > now).then_some(until)).min();
        tokio::select! {
            change = leases.next() => roster.apply(change, Instant::now(), Timestamp::now()),
            Ok(()) = held_until.changed() => {}
            () = sleep_until(wake.unwrap_or(now + lease.duration)) => {}
        }
    }
}
