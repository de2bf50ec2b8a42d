//! The tracker's cache never goes back to an older version of an object.

use jobwright_e2e::*;
use jobwright_sandbox::Rule;

/// A write computed from an outdated version shows as a conflict.
fn assert_no_conflict(lane: &Lane, name: &str) {
    let writes = lane.proxy.log(&Match::job_status().named(name));
    let refused: Vec<_> = writes.iter().filter(|write| write.upstream == Some(409)).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

/// Holds the reply to the write that reports the first pod of Job `a`.
fn hold_a_status_reply(lane: &Lane) -> Rule {
    let first_pod =
        Match::job_status().named("a").when(|write| write.json()["status"]["active"] == 1);
    lane.proxy.on(first_pod.times(1), Action::HoldReply)
}

/// Returns once the tracker has heard every Job event so far: a watch keeps its order.
async fn catch_up(lane: &Lane) {
    lane.create(job("marker")).await;
    lane.wait_pod("marker").await;
}

#[tokio::test]
async fn a_late_reply_does_not_undo_another_client_s_change() {
    let lane = Lane::claimed().start().await;
    let reply = hold_a_status_reply(&lane);
    lane.create(job("a").completions(2).label("team", "red")).await;
    reply.wait_for_hits(1).await.unwrap();

    let change = json!({"metadata": {"annotations": {"example.com/note": "mine"}}, "spec": {"parallelism": 2}});
    lane.patch("a", change).await;
    catch_up(&lane).await;
    reply.release();

    // No further event comes, so a second pod shows that the newer version stayed.
    for pod in lane.wait_active("a", 2).await {
        lane.succeed(&pod).await;
    }
    let done = lane.wait_complete("a").await;
    assert_eq!(
        (done.annotations()["example.com/note"].as_str(), done.labels()["team"].as_str()),
        ("mine", "red")
    );
    assert_eq!(done.succeeded(), 2);
    assert_no_conflict(&lane, "a");
}

#[tokio::test]
async fn late_watch_events_do_not_undo_our_own_writes() {
    let lane = Lane::claimed().start().await;
    lane.create(job("a").completions(3)).await;
    let first = lane.wait_pod("a").await;
    let events = lane.proxy.watches("jobs").from("job-tracker").hold();
    lane.succeed(&first).await;
    lane.succeed(&lane.wait_pod("a").await).await;
    lane.wait_job("a", "two counted", |job| job.succeeded() == 2).await;

    events.release();
    catch_up(&lane).await;
    lane.succeed(&lane.wait_pod("a").await).await;

    assert_eq!(lane.wait_complete("a").await.succeeded(), 3);
    assert_eq!(lane.journal("a").len(), 3);
    assert_no_conflict(&lane, "a");
}

#[tokio::test]
async fn a_late_reply_does_not_revive_a_deleted_job() {
    let lane = Lane::claimed().start().await;
    let reply = hold_a_status_reply(&lane);
    lane.create(job("a").completions(5)).await;
    reply.wait_for_hits(1).await.unwrap();
    let writes = || lane.proxy.log(&Match::job_status().named("a")).len();
    let before = writes();

    lane.delete("a", PropagationPolicy::Background).await;
    catch_up(&lane).await;
    reply.release();

    lane.wait_pods("a", "none left", <[Pod]>::is_empty).await;
    throughout(secs(1), "no more writes to the Job", async || match writes() - before {
        0 => Ok(()),
        more => Err(format!("{more} more")),
    })
    .await;
    assert_eq!(lane.journal("a").len(), 1);
}
