//! Ledger records as text.

use jiff::{SignedDuration, Timestamp};
use jobwright_archive::OwnerName;
use jobwright_core::decide::memory::needed_words;
use jobwright_events::{JobRecord, Outcome};
use jobwright_explain::{trend::Trend, words};
use jobwright_model::meta::is_generated_label;

use crate::screen::{Line, Tone, table};

const HEADINGS: [&str; 6] = ["OUTCOME", "AGE", "DURATION", "DONE", "FAILED", "REASON"];

/// A row for each Job.
pub fn overview(
    jobs: &[JobRecord],
    with_namespace: bool,
    now: Timestamp,
    columns: Option<usize>,
) -> Vec<Line> {
    let rows = jobs.iter().map(|job| {
        let cells = [
            outcome(job),
            Line::plain(words::age(job.finished_at, now)),
            Line::plain(duration(job)),
            Line::plain(words::share(job.succeeded, job.completions)),
            Line::plain(job.failed),
            Line::plain(reason(job)),
        ];
        (&job.job, cells)
    });
    table::of_jobs(HEADINGS, rows, with_namespace, columns)
}

/// The figures of an owner's runs, and a bar for the duration of each. A failed run has an x.
pub fn trend(owner: &OwnerName, jobs: &[JobRecord], columns: Option<usize>) -> Vec<Line> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const LEGEND: &str = "  oldest to newest; x failed";
    let Some(trend) = Trend::of(jobs.iter().map(|job| (job.outcome, job.duration()))) else {
        return Vec::new();
    };
    let room = columns.map_or(usize::MAX, |columns| columns.saturating_sub(LEGEND.len()).max(10));
    let bars = jobs.iter().take(room).rev().fold(Line::default(), |line, job| match job.outcome {
        Outcome::Succeeded => {
            line.and(Tone::Good, BARS[Trend::level(job.duration(), trend.longest, 7) as usize])
        }
        Outcome::Failed => line.and(Tone::Bad, 'x'),
    });
    let title =
        Line::new(Tone::Strong, owner).and(Tone::Plain, format_args!(": {}", trend.words()));
    vec![title, bars.and(Tone::Faint, LEGEND), Line::default()]
}

/// A block for each Job, with all that the ledger knows.
pub fn details(jobs: &[JobRecord], now: Timestamp, columns: Option<usize>) -> Vec<Line> {
    let mut lines = Vec::new();
    for job in jobs {
        lines.extend((!lines.is_empty()).then(Line::default));
        lines.push(Line::title(&job.job).join(outcome(job)));
        let mut field = |name: &str, value: &str| {
            if !value.is_empty() {
                lines.extend(Line::field(name, Tone::Plain, value, columns));
            }
        };
        let finished = words::when(job.finished_at, now);
        field("Finished", &format!("{finished}, after {}", duration(job)));
        let details = &job.details;
        if let Some(seconds) =
            details.waited_seconds.and_then(|it| it.try_into().ok()).filter(|it| *it > 0)
        {
            let waited = words::duration(SignedDuration::from_secs(seconds));
            field("Waited", &format!("{waited} without a Ready pod, since it was created"));
        }
        if let Some(owner) = &details.owner {
            field("Owner", &OwnerName::from(owner).to_string());
        }
        if let Some(origin) = &details.retry_of {
            field("Origin", &format!("a re-run of {}", origin.name));
        }
        field("Images", &details.images.join(", "));
        field("Reason", &words::reason(&job.reason, &job.message));
        field(
            "Pods",
            &format!(
                "{} succeeded, {} failed",
                words::share(job.succeeded, job.completions),
                job.failed
            ),
        );
        for (indexes, end) in
            [(&job.completed_indexes, "succeeded"), (&job.failed_indexes, "failed")]
        {
            if let Some(indexes) = indexes.as_ref().filter(|indexes| !indexes.is_empty()) {
                field("Indexes", &format!("{end}: {}", indexes.replace(',', ", ")));
            }
        }
        if let Some(list) = &job.details.only_indexes {
            field("Indexes", &format!("only these ran: {}", list.replace(',', ", ")));
        }
        for needed in &job.details.memory {
            field("Memory", &needed_words(needed));
        }
        if job.details.ignored_disruptions > 0 {
            field("Ignored", &words::count(job.details.ignored_disruptions, "disrupted pod"));
        }
        for failure in &job.failures {
            field("Failure", &words::failure(failure, now));
        }
        if job.failed as usize > job.failures.len() {
            field("Note", &format!("kubectl jobwright failures {} has every cause.", job.job.name));
        }
        let chosen = job.labels.iter().filter(|(key, _)| !is_generated_label(key));
        let labels: Vec<_> = chosen.map(|(key, value)| format!("{key}={value}")).collect();
        field("Labels", &labels.join(" "));
        field("UID", &job.job.uid);
        if job.truncated {
            field("Note", "Labels or indexes were cut to bound the record's size.");
        }
    }
    lines
}

fn outcome(job: &JobRecord) -> Line {
    match job.outcome {
        Outcome::Succeeded => Line::new(Tone::Good, "Succeeded"),
        Outcome::Failed => Line::new(Tone::Bad, "Failed"),
    }
}

fn duration(job: &JobRecord) -> String {
    words::duration(job.duration())
}

fn reason(job: &JobRecord) -> String {
    match job.failures.last() {
        Some(failure) if job.outcome == Outcome::Failed => {
            format!("{} ({})", job.reason, words::cause(failure))
        }
        _ => job.reason.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use jobwright_explain::fixtures::{NOW, at};
    use serde_json::json;

    use super::*;
    use crate::screen::text;

    fn record() -> [JobRecord; 1] {
        let failure = json!({
            "pod": "pi-1-x", "index": 1, "exitCode": 137, "reason": "OOMKilled",
            "message": "no\nroom\x1b[2J", "finishedAt": at(-70),
        });
        let job = json!({
            "job": {"namespace": "ml", "name": "pi", "uid": "j"}, "labels": {"team": "a", "job-name": "pi"},
            "outcome": "failed", "reason": "FailedIndexes", "message": "Job has failed indexes",
            "createdAt": at(-200), "startedAt": at(-150), "finishedAt": at(-60), "completions": 3,
            "succeeded": 2, "failed": 1, "completedIndexes": "0,2", "failedIndexes": "1",
            "failures": [failure],
        });
        [serde_json::from_value(job).unwrap()]
    }

    #[test]
    fn a_row_ends_with_the_last_failure() {
        let expected = [
            "NAME   OUTCOME   AGE   DURATION   DONE   FAILED   REASON",
            r"pi     Failed    1m    1m30s      2/3    1        FailedIndexes (exit 137, OOMKilled: no room\u{1b}[2J)",
        ];
        assert_eq!(text(&overview(&record(), false, NOW, None)), expected);
        assert_eq!(
            text(&overview(&record(), true, NOW, Some(36)))[1],
            "ml          pi     Failed    1m"
        );
    }

    #[test]
    fn the_runs_of_an_owner_are_summed_up() {
        let runs = [(80, true), (90, false), (40, true), (10, true)].map(|(seconds, succeeded)| {
            let [mut run] = record();
            run.finished.started_at = Some(at(-60 - seconds));
            run.finished.outcome = if succeeded { Outcome::Succeeded } else { Outcome::Failed };
            run
        });
        let expected = [
            "cronjob/a: 4 runs, 75% succeeded, median 40s, p95 1m30s",
            "▁▄x▇  oldest to newest; x failed",
            "",
        ];
        assert_eq!(text(&trend(&"cj/a".parse().unwrap(), &runs, None)), expected);
    }

    #[test]
    fn a_named_job_is_shown_in_full() {
        let expected = [
            "ml/pi: Failed",
            "  Finished  1m ago (11:59:00 UTC), after 1m30s",
            "  Reason    FailedIndexes: Job has failed indexes",
            "  Pods      2/3 succeeded, 1 failed",
            "  Indexes   succeeded: 0, 2",
            "  Indexes   failed: 1",
            r"  Failure   exit 137, OOMKilled: no room\u{1b}[2J (1m10s ago, pod pi-1-x, index 1)",
            "  Labels    team=a",
            "  UID       j",
        ];
        assert_eq!(text(&details(&record(), NOW, None)), expected);
    }
}
