//! The main loop of a service that watches the cluster and writes to it.
//!
//! The service implements [`Controller`]. Its `serve` calls [`Manager::connect`], starts its
//! watches, and then calls [`Manager::check_readiness`], [`Manager::run`] and [`Manager::stop`].

mod controller;
mod dispatcher;

use std::time::Duration;

pub use controller::Controller;
pub use dispatcher::Dispatcher;
use jobwright_bus::{Bus, NatsSettings};
use jobwright_model::{Assignment, meta::Annotations};
use jobwright_runtime::Context;
use tokio::time::{Instant, sleep, timeout};

use crate::{Api, Caches, ClusterSettings, Membership, Recorder, Resource, ResyncSettings, Rewind};

/// How long a stop waits for requests in flight. One that lands later has its preconditions.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// One replica's connections and Lease. It asks for requests only while the Lease is held.
pub struct Manager<C: Controller> {
    /// The API server.
    pub api: Api,
    /// NATS.
    pub bus: Bus,
    /// Where the controller's Events go.
    pub recorder: Recorder,
    /// This replica's place among its peers.
    pub membership: Membership,
    rewind: Rewind,
    context: Context,
    dispatcher: Dispatcher<C>,
}

impl<C: Controller> Manager<C> {
    /// Connects, though neither server need be up yet. A replica that cannot use the resources
    /// that it `needs` gets no share of the work.
    pub async fn connect(
        context: &Context,
        cluster: &ClusterSettings,
        bus: &NatsSettings,
        stated: Annotations,
        needs: &[Resource],
    ) -> anyhow::Result<Self> {
        let (name, port) = (C::SERVICE.name, context.http_addr.port());
        let api = Api::connect(name, cluster).await?;
        let bus = Bus::connect_with(name, bus).await?;
        let recorder = Recorder::start(&api, C::EVENT_SOURCE);
        Ok(Self {
            rewind: Rewind::from_now(&api),
            membership: Membership::join_when_able(&api, name, port, cluster, stated, needs),
            context: context.clone(),
            dispatcher: Dispatcher::new(&api, &recorder),
            api,
            bus,
            recorder,
        })
    }

    /// Adds the readiness checks of the Lease and of NATS. Call it right after adding your own.
    pub fn check_readiness(&self) {
        let bus = self.bus.clone();
        self.context.readiness.check("lease", "not held", self.membership.probe());
        self.context.readiness.check("nats", "not connected", move || bus.connected());
    }

    /// For a controller that must know its share before it watches. `None` means shutdown.
    pub async fn first_assignment(&mut self) -> Option<Assignment> {
        self.context.shutdown.run_until_cancelled(self.membership.changed()).await
    }

    /// Runs the controller until shutdown, and then gives its requests in flight a moment to end.
    pub async fn run(&mut self, controller: &mut C, resync: &ResyncSettings) {
        let next_resync = || Some(Instant::now() + resync.resync_interval.duration()?);
        let mut resync_at = next_resync();
        while !self.rewind.has_happened() || self.restart(controller).await {
            let now = Instant::now();
            if resync_at.is_some_and(|at| at <= now) && controller.resync() {
                resync_at = next_resync();
            }
            if let Some(assignment) = self.membership.try_changed() {
                controller.assign(assignment);
            }
            self.membership.report(controller.caches());
            let (dispatcher, was_held) = (&mut self.dispatcher, self.membership.is_held());
            let pause = dispatcher.dispatch(controller, &self.membership);
            self.api.set_idle(dispatcher.in_flight.is_empty() && controller.is_idle());
            let until_resync = resync_at.filter(|at| *at > now).map_or(pause, |at| at - now);
            controller.flush(dispatcher.window.limit());
            tokio::select! {
                () = self.context.shutdown.cancelled() => break,
                () = controller.receive() => {}
                Some(Ok(ended)) = dispatcher.in_flight.join_next() => dispatcher.end(controller, ended),
                () = self.membership.held(), if !was_held => {}
                assignment = self.membership.changed() => controller.assign(assignment),
                () = self.rewind.happened() => {}
                () = sleep(pause.min(until_resync)) => {}
            }
            controller.receive_waiting();
            while let Some(Ok(ended)) = dispatcher.in_flight.try_join_next() {
                dispatcher.end(controller, ended);
            }
        }
        self.drain(controller).await;
    }

    /// Deletes the Lease, so that the peers take over at once, and sends what waits to be sent.
    pub async fn stop(self) {
        tokio::join!(self.membership.leave(), self.recorder.flush(), self.bus.flush());
    }

    /// Forgets the cluster, and the requests that were based on it. `false` means shutdown.
    async fn restart(&mut self, controller: &mut C) -> bool {
        self.membership.report(Caches::Empty);
        self.dispatcher = Dispatcher::new(&self.api, &self.recorder);
        let restart = controller.restart(self.rewind.renew());
        let restarted = self.context.shutdown.run_until_cancelled(restart).await.is_some();
        if restarted {
            controller.assign(self.membership.assignment());
        }
        restarted
    }

    async fn drain(&mut self, controller: &mut C) {
        let all = async {
            while let Some(Ok(ended)) = self.dispatcher.in_flight.join_next().await {
                self.dispatcher.end(controller, ended);
            }
        };
        let _best_effort = timeout(DRAIN_TIMEOUT, all).await;
        self.dispatcher.in_flight.abort_all();
        controller.flush(self.dispatcher.window.limit());
    }
}
