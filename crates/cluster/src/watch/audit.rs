//! Holds a list against what a watch has shown, while that watch runs on.

use std::{sync::Arc, time::Duration};

use jobwright_model::{Uid, Version};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::history::{History, Snapshot};
use crate::{Api, Call};

/// How long the watch is given to come as far as the list. An idle one needs a bookmark for that.
const CATCH_UP: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Object {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    uid: Uid,
    resource_version: Version,
}

/// Whether the watch has skipped a change. A list that fails proves nothing.
pub(super) async fn finds_a_gap(api: Api, list: Call, history: Arc<Mutex<History>>) -> bool {
    let resource = list.resource().to_string();
    let snapshot = match api.list_all::<Object>(list.metadata_only()).await {
        Ok((objects, version)) => {
            let objects =
                objects.iter().map(|it| (&*it.metadata.uid, it.metadata.resource_version));
            Snapshot::new(version, objects)
        }
        Err(error) => {
            warn!(resource, %error, "cannot list for the resync; the watch runs on");
            return false;
        }
    };
    if history.lock().lacks_part_of(&snapshot) {
        return true;
    }
    let caught_up = async {
        while !history.lock().has_reached(&snapshot) {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(CATCH_UP, caught_up).await.is_ok() && history.lock().lacks_part_of(&snapshot)
}
