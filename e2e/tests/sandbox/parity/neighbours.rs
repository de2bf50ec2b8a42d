//! The real CronJob controller and the real kubectl.

use jiff::{Timestamp, tz::TimeZone};
use jobwright_e2e::*;
use k8s_openapi::api::batch::v1::CronJob;
use kube::api::{ListParams, Patch, PatchParams, PostParams};

use super::support::*;

on_both!(
    a_cron_job_that_forbids_overlap_waits_for_the_running_job,
    a_cron_job_keeps_only_its_history_limits,
    kubectl_waits_for_lists_and_describes_jobs,
);

/// A daily CronJob that is made to run at will, by moving its time of day to one just missed.
struct Cron<'a> {
    lane: &'a Lane,
    last_tick: Timestamp,
}

impl<'a> Cron<'a> {
    async fn create(lane: &'a Lane) -> Self {
        let last_tick = ago(LONG_AGO);
        let template = job("").backoff_limit(0).managed_by(lane.managed_by()).build();
        let manifest = json!({
            "metadata": {"name": "cron"},
            "spec": {
                "schedule": schedule(last_tick),
                "timeZone": "Etc/UTC",
                "concurrencyPolicy": "Forbid",
                "successfulJobsHistoryLimit": 1,
                "failedJobsHistoryLimit": 1,
                "jobTemplate": {"spec": template["spec"]},
            },
        });
        let api = lane.api::<CronJob>();
        api.create(&PostParams::default(), &serde_json::from_value(manifest).unwrap())
            .await
            .must("create the CronJob");
        let status = Patch::Merge(json!({"status": {"lastScheduleTime": last_tick}}));
        api.patch_status("cron", &PatchParams::default(), &status).await.must("date it back");
        Self { lane, last_tick }
    }

    /// Makes a run due, and returns the name that its Job will have.
    async fn tick(&mut self) -> String {
        self.last_tick += secs(60);
        let minute = self.last_tick.as_second() / 60;
        // A new schedule only resets the controller's timer; any other change makes it look.
        for patch in [
            json!({"spec": {"schedule": schedule(self.last_tick)}}),
            json!({"metadata": {"annotations": {"tick": minute.to_string()}}}),
        ] {
            let (api, patch) = (self.lane.api::<CronJob>(), Patch::Merge(patch));
            api.patch("cron", &PatchParams::default(), &patch).await.must("edit the CronJob");
        }
        format!("cron-{minute}")
    }

    async fn wait_jobs(&self, expected: &[&str]) {
        eventually(&format!("the Jobs {expected:?}"), async || {
            let jobs = self.lane.api::<Job>().list(&ListParams::default()).await.unwrap();
            let names: Vec<_> = jobs.iter().map(Job::name_any).collect();
            if names == expected { Ok(()) } else { Err(format!("{names:?}")) }
        })
        .await;
    }
}

fn schedule(time: Timestamp) -> String {
    let time = time.to_zoned(TimeZone::UTC);
    format!("{} {} * * *", time.minute(), time.hour())
}

async fn a_cron_job_that_forbids_overlap_waits_for_the_running_job(lane: &Lane) {
    let mut cron = Cron::create(lane).await;
    let first = cron.tick().await;
    let pod = lane.wait_pod(&first).await;

    let second = cron.tick().await;
    lane.wait_event("cron", "JobAlreadyActive").await;
    cron.wait_jobs(&[&first]).await;

    lane.succeed(&pod).await;
    lane.wait_pod(&second).await;
    let completed = lane.job(&first).await.state().completion_time;
    assert!(completed.is_some());
    eventually("lastSuccessfulTime", async || {
        let status = lane.api::<CronJob>().get("cron").await.unwrap().status.unwrap_or_default();
        if status.last_successful_time == completed { Ok(()) } else { Err(format!("{status:?}")) }
    })
    .await;
}

async fn a_cron_job_keeps_only_its_history_limits(lane: &Lane) {
    let mut cron = Cron::create(lane).await;
    let mut names = Vec::new();
    for exit_code in [0, 1, 0, 1] {
        let name = cron.tick().await;
        lane.end(&lane.wait_pod(&name).await, Outcome::exit(exit_code)).await;
        let finished = lane.wait_job(&name, "finished", JobExt::is_finished).await;
        // History is ordered by start times, which are whole seconds.
        sleep_until(start_time(&finished) + secs(1)).await;
        names.push(name);
    }

    cron.wait_jobs(&[&names[2], &names[3]]).await;
    for pruned in &names[..2] {
        lane.wait_pods(pruned, "gone", <[Pod]>::is_empty).await;
    }
}

async fn kubectl_waits_for_lists_and_describes_jobs(lane: &Lane) {
    lane.node.automate(|pod| Life::ends(Outcome::exit((pod.job == "bad").into())));
    lane.create(job("good").indexed(3).parallelism(3)).await;
    lane.create(job("bad").backoff_limit(0)).await;
    for (name, condition) in [("job/good", "complete"), ("job/bad", "failed")] {
        let condition = format!("--for=condition={condition}");
        let said = lane.kubectl(&["wait", &condition, "--timeout=90s", name]).await;
        assert!(said.ends_with("condition met\n"), "{said}");
    }
    lane.wait_event("good", "Completed").await;

    let squeeze = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let listed = squeeze(lane.kubectl(&["get", "jobs"]).await);
    assert!(listed.contains("bad Failed 0/1") && listed.contains("good Complete 3/3"), "{listed}");
    let described = squeeze(lane.kubectl(&["describe", "job", "good"]).await);
    for expected in [
        "Start Time: ",
        "Completed At: ",
        "Duration: ",
        "Pods Statuses: 0 Active (0 Ready) / 3 Succeeded / 0 Failed",
        "Completed Indexes: 0-2",
        "job-controller Created pod: good-0-",
        "job-controller Job completed",
    ] {
        assert!(described.contains(expected), "no {expected:?} in: {described}");
    }
    assert!(!described.contains("<unknown>"), "{described}");
}
