//! Replicas find each other through Leases. Each holds one for as long as it can work.
//!
//! Leases only divide the work. For a moment two replicas may both own an object, so whatever
//! must happen once needs a precondition of its own.

mod intent;
mod own;
mod peers;
mod sharding;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, time::Duration};

use backon::Retryable;
pub use intent::Caches;
use intent::Intent;
use jobwright_model::{ApiError, Assignment, meta::Annotations};
use own::OwnLease;
use sharding::Sharding;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};
use tracing::warn;

use crate::{
    Api, ClusterSettings, Resource,
    backoff::{GROWING, ReconnectBackoff},
};

/// The label whose value names the service that a Lease belongs to.
pub const SERVICE_LABEL: &str = "jobwright.dev/service";
/// The annotation in which a replica states its scope.
pub const SCOPE_ANNOTATION: &str = "jobwright.dev/scope";
/// The annotation that is `true` on the Lease of a tracker that honours `only-indexes`.
pub const HEALS_ANNOTATION: &str = "jobwright.dev/heals";
/// The annotation that is `true` on the Lease of a replica that only reports.
pub const DRY_RUN_ANNOTATION: &str = "jobwright.dev/dry-run";
/// The annotation in which a replica says why it cannot work well. It holds such a Lease only while
/// no peer is better off.
pub const TROUBLE_ANNOTATION: &str = "jobwright.dev/trouble";

const RENEWALS_PER_DURATION: u32 = 5;
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// This replica's place among its peers.
///
/// It writes its own Lease by compare-and-swap, and deletes a peer's only at the version that it
/// saw expire. [`Self::is_held`] turns false before the peers give this replica up, but cannot
/// recall a request that is on its way. Dropped without [`Self::leave`], the Lease has to expire.
pub struct Membership {
    lease: OwnLease,
    caches: watch::Sender<Caches>,
    intent: watch::Receiver<Intent>,
    works_until: watch::Receiver<Instant>,
    assignment: watch::Receiver<Assignment>,
    tasks: JoinSet<Infallible>,
}

impl Membership {
    /// Takes a Lease and follows the peers', however long the API server takes to appear.
    ///
    /// The Lease is held only while this replica can work: once [`Self::report`] says so, and for
    /// as long as its watches of the resources that it `needs`, and its requests for them, get
    /// through. If no peer can work either, it does what it can.
    ///
    /// Before the Lease is first held, [`Self::changed`] gives the share that it is going to bring.
    /// The settings that are `stated` go on the Lease, where the kubectl plugin reads them.
    pub fn join_when_able(
        api: &Api,
        service: &str,
        port: u16,
        settings: &ClusterSettings,
        stated: Annotations,
        needs: &[Resource],
    ) -> Self {
        api.health().need(needs);
        let lease = OwnLease::new(api, service, port, settings, stated);
        let (renewed, held_until) = watch::channel(Instant::now());
        let caches = watch::Sender::new(Caches::Empty);
        let sharding = Sharding {
            lease: lease.clone(),
            caches: caches.subscribe(),
            held_until,
            intent: watch::Sender::new(Intent::Wait),
            assignment: watch::Sender::new(Assignment::new(lease.name.clone(), [])),
            works_until: watch::Sender::new(Instant::now()),
        };
        let (works_until, assignment) =
            (sharding.works_until.subscribe(), sharding.assignment.subscribe());
        let mut tasks = JoinSet::new();
        let intent = sharding.intent.subscribe();
        tasks.spawn(keep(lease.clone(), intent.clone(), renewed));
        tasks.spawn(sharding.follow(service.to_owned()));
        Self { lease, caches, intent, works_until, assignment, tasks }
    }

    /// Says how far this replica's first lists have come.
    pub fn report(&self, caches: Caches) {
        self.caches.send_if_modified(|known| std::mem::replace(known, caches) != caches);
    }

    /// Whether the Lease is held. Ask before each write: a process that was frozen has an old
    /// [`Assignment`] until it has run for a moment.
    pub fn is_held(&self) -> bool {
        *self.works_until.borrow() > Instant::now()
    }

    /// Waits until the Lease is held. [`Self::changed`] does not tell that to a replica that starts
    /// alone, since it has foreseen its share.
    pub fn held(&self) -> impl Future<Output = ()> + use<> {
        let mut works_until = self.works_until.clone();
        async move {
            if works_until.wait_for(|until| *until > Instant::now()).await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// A readiness check: the Lease is held and the peers are known.
    pub fn probe(&self) -> impl Fn() -> bool + Send + 'static {
        let works_until = self.works_until.clone();
        move || *works_until.borrow() > Instant::now()
    }

    /// Whether the Lease is held with no trouble to state, so that new work would get done.
    pub fn ability_probe(&self) -> impl Fn() -> bool + Send + Sync + 'static {
        let (intent, works_until) = (self.intent.clone(), self.works_until.clone());
        move || *intent.borrow() == Intent::Hold && *works_until.borrow() > Instant::now()
    }

    /// A readiness check: the last [`Self::report`] said that the caches are filled.
    pub fn caches_probe(&self) -> impl Fn() -> bool + Send + 'static {
        let caches = self.caches.subscribe();
        move || *caches.borrow() == Caches::Filled
    }

    /// The present division of the work.
    pub fn assignment(&mut self) -> Assignment {
        self.assignment.borrow_and_update().clone()
    }

    /// A new division of the work, if one is waiting. Take it before trusting [`Self::is_held`].
    pub fn try_changed(&mut self) -> Option<Assignment> {
        self.assignment.has_changed().unwrap_or_default().then(|| self.assignment())
    }

    /// Waits for a new division of the work. It is empty while the Lease is not held, and is
    /// announced again when a lapsed Lease is back. Cancelling the wait loses nothing.
    pub async fn changed(&mut self) -> Assignment {
        if self.assignment.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
        self.assignment()
    }

    /// Deletes the Lease, so that the peers take over at once. Stop writing first.
    pub async fn leave(mut self) {
        self.tasks.shutdown().await;
        let give_up = || Box::pin(async { self.lease.clone().give_up().await });
        if let Err(error) = within(LEAVE_TIMEOUT, give_up.retry(GROWING.with_max_times(2))).await {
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

/// Keeps the Lease as the intent says.
async fn keep(
    mut lease: OwnLease,
    mut intents: watch::Receiver<Intent>,
    held_until: watch::Sender<Instant>,
) -> Infallible {
    let margin = lease.duration / RENEWALS_PER_DURATION;
    let mut backoff = ReconnectBackoff::up_to(lease.period());
    loop {
        let (intent, began) = (intents.borrow_and_update().clone(), Instant::now());
        let (step, outcome) = match &intent {
            Intent::Wait => ("keep", Ok(None)),
            Intent::Hold | Intent::HoldDegraded(_) => {
                let renewed = Box::pin(within(margin * 2, lease.renew(intent.trouble()))).await;
                // We stop a margin before the peers give us up, counting from before they heard.
                if renewed.is_ok() {
                    held_until.send_replace(began + lease.duration.saturating_sub(margin));
                }
                ("renew", renewed.map(|()| Some(began + lease.period())))
            }
            Intent::Release(_) => {
                held_until.send_replace(began);
                ("give up", within(margin * 2, lease.give_up()).await.map(|()| None))
            }
        };
        let next = match outcome {
            Ok(next) => {
                backoff.reset();
                next
            }
            Err(error) => {
                warn!(namespace = lease.namespace, lease = %lease.name, %error, "cannot {step} the Lease");
                let advice = error.retry_after.unwrap_or_default().min(lease.period());
                Some(Instant::now() + backoff.after(Some(&error), began.elapsed()).max(advice))
            }
        };
        tokio::select! {
            Some(()) = async { sleep_until(next?).await; Some(()) } => {}
            Ok(()) = intents.changed() => {}
            else => std::future::pending().await,
        }
    }
}
