//! The watches of pods that the [`Tracker`] asks for, and the sweep for the pods that they miss.

use std::{collections::BTreeMap, future::poll_fn, task::Poll, time::Duration};

use jiff::Timestamp;
use jobwright_cluster::{Api, Call, Resource, Watch};
use jobwright_core::{Pod, SharedWatch, Stray, Tracker, WatchOrder, pod::WATCHED_LABEL};
use jobwright_model::{Change, Decoded};
use smol_str::SmolStr;
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tracing::{debug, info, warn};

/// The first sweep lets the work that has waited for the start go first.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
/// The pause after a sweep grows with its length, so sweeps cost the same in a cluster of any size.
const PAUSE_PER_POD: Duration = Duration::from_millis(25);
const SHORTEST_PAUSE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

pub(crate) enum News {
    /// From the watch of one Namespace, or else from the shared one.
    Change(Option<SmolStr>, Box<Change<Decoded<Pod>>>),
    Strays(Vec<Stray>),
    /// A pod that we created in this Namespace was stored without the label.
    Unlabelled(SmolStr),
}

impl News {
    pub(crate) fn tell(self, tracker: &mut Tracker) {
        match self {
            Self::Change(None, change) => tracker.on_decoded_pod(*change, Timestamp::now()),
            Self::Change(Some(own), change) => tracker.on_pod_in(&own, *change, Timestamp::now()),
            Self::Strays(strays) => strays.iter().for_each(|stray| tracker.on_stray(stray)),
            Self::Unlabelled(namespace) => tracker.watch_whole(&namespace),
        }
    }
}

pub(crate) struct PodWatches {
    api: Api,
    /// The shared watch under `None`.
    watches: BTreeMap<Option<SmolStr>, Watch<Pod>>,
    is_filtered: bool,
    /// For news that comes from no watch.
    pub(crate) reporter: mpsc::UnboundedSender<News>,
    reports: mpsc::UnboundedReceiver<News>,
    sweeper: JoinSet<()>,
}

impl PodWatches {
    /// It watches nothing until the tracker asks.
    pub(crate) fn new(api: &Api) -> Self {
        let (reporter, reports) = mpsc::unbounded_channel();
        let (api, watches, sweeper) = (api.clone(), BTreeMap::new(), JoinSet::new());
        Self { api, watches, is_filtered: false, reporter, reports, sweeper }
    }

    /// Begins the shared watch, or begins it again.
    pub(crate) fn relist(
        &mut self,
        SharedWatch { is_filtered, may_start_cached, .. }: SharedWatch,
    ) {
        if std::mem::replace(&mut self.is_filtered, is_filtered) == is_filtered
            && let Some(shared) = self.watches.get_mut(&None)
        {
            return shared.relist();
        }
        let mut list = Call::list(&Resource::PODS, "");
        self.sweeper = JoinSet::new();
        if is_filtered {
            list = list.query("labelSelector", WATCHED_LABEL).holding_our_writes();
            self.sweeper.spawn(sweep(self.api.clone(), self.reporter.clone()));
        } else {
            warn!("watching all pods: too many Namespaces have Jobs with a selector of their own");
        }
        self.start(None, if may_start_cached { list.starting_cached() } else { list });
    }

    pub(crate) fn obey(&mut self, order: WatchOrder) {
        match order {
            WatchOrder::Open(namespace) => {
                info!(%namespace, "watching all pods of a Namespace: a Job's pods there lack its label");
                self.start(Some(namespace.clone()), Call::list(&Resource::PODS, &namespace));
            }
            WatchOrder::Close(namespace) => {
                info!(%namespace, "watching only the pods of Jobs in a Namespace again");
                self.watches.remove(&Some(namespace));
            }
            other => warn!(?other, "an order about the watch of pods is unknown"),
        }
    }

    fn start(&mut self, own: Option<SmolStr>, list: Call) {
        let list = list.large().needed_only_for_work();
        self.watches.insert(own, Watch::start_checked(&self.api, list, |pod: &Pod| &pod.uid));
    }

    /// How many Namespaces have a watch of their own, and whether the shared one is of all pods.
    pub(crate) fn width(&self) -> (usize, bool) {
        let own = self.watches.keys().flatten().count();
        (own, self.watches.len() > own && !self.is_filtered)
    }

    pub(crate) fn audit(&mut self) {
        self.watches.values_mut().for_each(Watch::audit);
    }

    /// The next news. Cancelling the wait loses none.
    pub(crate) async fn next(&mut self) -> News {
        poll_fn(|context| {
            if let Poll::Ready(Some(news)) = self.reports.poll_recv(context) {
                return Poll::Ready(news);
            }
            let change = self.watches.iter_mut().find_map(|(own, watch)| {
                let Poll::Ready(change) = watch.poll_next_decoded(context) else { return None };
                Some(News::Change(own.clone(), Box::new(change)))
            });
            change.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// The next news, if any is waiting.
    pub(crate) fn try_next(&mut self) -> Option<News> {
        self.reports.try_recv().ok().or_else(|| {
            self.watches.iter_mut().find_map(|(own, watch)| {
                watch.try_next_decoded().map(|change| News::Change(own.clone(), Box::new(change)))
            })
        })
    }
}

/// The API server cannot select pods by their owner or their finalizers. So a pod that lost its
/// label while nobody watched can be found only by going over the metadata of all that lack it.
async fn sweep(api: Api, reporter: mpsc::UnboundedSender<News>) {
    let unlabelled =
        Call::list(&Resource::PODS, "").query("labelSelector", &format!("!{WATCHED_LABEL}"));
    let mut pause = FIRST_PAUSE;
    loop {
        sleep(pause).await;
        let mut strays = Vec::new();
        let swept = api.scan(unlabelled.clone(), |pod| strays.extend(Stray::of(pod))).await;
        pause = match swept {
            Ok(pods) => {
                debug!(pods, strays = strays.len(), "swept the pods without a Job's label");
                PAUSE_PER_POD * pods
            }
            Err(error) => {
                warn!(%error, "cannot sweep the pods without a Job's label; trying again later");
                pause * 2
            }
        };
        pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        // With the receiver gone, this task is about to be aborted.
        let _ = reporter.send(News::Strays(strays));
    }
}
