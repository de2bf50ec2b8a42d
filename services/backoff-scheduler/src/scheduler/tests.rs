use jobwright_model::{Curve, Span};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const START_MILLIS: i64 = 1_800_000_000_000;

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(START_MILLIS + millis).unwrap()
}

fn rate(per_second: u32) -> Rate {
    per_second.to_string().parse().unwrap()
}

/// The request after `streak` failures of `job`, the last of them at time 0.
fn wanted(job: &str, streak: u32) -> RetryWanted {
    let job = JobRef { namespace: "default".into(), name: job.into(), uid: job.into() };
    RetryWanted {
        retry: RetryId { job, index: None, failed_pod: format!("pod-{streak}").into() },
        streak,
        failed_at: at(0),
        ignored_at: None,
        curve: Curve::default(),
        namespace_rate: None,
    }
}

fn wanted_for_index(job: &str, index: u32) -> RetryWanted {
    let mut wanted = wanted(job, 1);
    wanted.retry.index = Some(index);
    wanted
}

/// A scheduler on a virtual clock, and what it has released: when, and for which Job.
struct Bench {
    scheduler: Scheduler,
    released: Vec<(i64, String)>,
}

impl Bench {
    fn new(cluster_rate: Option<Rate>) -> Self {
        Self { scheduler: Scheduler::new(cluster_rate), released: Vec::new() }
    }

    fn ask(&mut self, millis: i64, wanted: &RetryWanted) -> Vec<Answer> {
        self.run_until(millis);
        let answers = self.scheduler.handle_wanted(at(millis), wanted, None);
        self.note(at(millis), &answers);
        answers
    }

    fn run_until(&mut self, millis: i64) -> Vec<(i64, &str)> {
        while let Some(now) = self.scheduler.next_wake().filter(|wake| *wake <= at(millis)) {
            let answers = self.scheduler.poll(now);
            self.note(now, &answers);
        }
        self.released.iter().map(|(millis, job)| (*millis, job.as_str())).collect()
    }

    fn note(&mut self, now: Timestamp, answers: &[Answer]) {
        for answer in answers {
            if let Answer::Due(due, _) = answer {
                assert!(due.not_before <= now, "released early");
                let millis = now.as_millisecond() - START_MILLIS;
                self.released.push((millis, due.retry.job.name.to_string()));
            }
        }
    }
}

#[test]
fn the_wait_doubles_from_ten_seconds_to_ten_minutes() {
    for (streak, millis) in
        [(1, 10_000), (2, 20_000), (6, 320_000), (7, 600_000), (u32::MAX, 600_000)]
    {
        let mut bench = Bench::new(None);
        let request = wanted("a", streak);
        let scheduled = RetryScheduled { retry: request.retry.clone(), not_before: at(millis) };
        assert_eq!(bench.ask(500, &request), [Answer::Scheduled(scheduled, None)]);
        assert_eq!(bench.run_until(1_000_000), [(millis, "a")]);
    }
}

#[test]
fn a_retry_whose_time_has_passed_is_due_at_once_and_on_every_repeat() {
    let mut bench = Bench::new(None);
    assert!(matches!(bench.ask(10_000, &wanted("a", 1))[..], [Answer::Due(..)]));
    assert!(matches!(bench.ask(11_000, &wanted("a", 1))[..], [Answer::Due(..)]));
    assert_eq!(bench.scheduler.next_wake(), None);
}

#[test]
fn a_later_failure_replaces_the_timer() {
    let mut bench = Bench::new(None);
    bench.ask(0, &wanted("a", 1));
    bench.ask(1, &wanted("a", 2));
    assert_eq!(bench.run_until(60_000), [(20_000, "a")]);
}

#[test]
fn a_reordered_request_does_not_displace_a_later_failure() {
    let mut bench = Bench::new(None);
    bench.ask(0, &wanted("a", 2));
    bench.ask(1, &wanted("a", 1));
    assert!(bench.run_until(60_000).contains(&(20_000, "a")));
}

#[test]
fn a_changed_curve_moves_the_timer() {
    let mut bench = Bench::new(None);
    let mut request = wanted("a", 1);
    bench.ask(0, &request);
    request.curve.base = Span::from_secs(30);
    bench.ask(1, &request);
    assert_eq!(bench.run_until(60_000), [(30_000, "a")]);
}

#[test]
fn a_finished_job_loses_all_its_timers_and_no_other_job_does() {
    let mut bench = Bench::new(Some(rate(1)));
    for request in
        [wanted("a", 1), wanted_for_index("b", 0), wanted_for_index("b", 1), wanted("c", 1)]
    {
        bench.ask(0, &request);
    }
    bench.scheduler.handle_finished(&wanted("b", 1).retry.job);
    assert_eq!(bench.run_until(60_000), [(10_000, "a"), (11_000, "c")]);
}

#[test]
fn a_timer_that_nobody_asks_for_is_dropped() {
    let mut bench = Bench::new(None);
    let mut request = wanted("a", 1);
    request.curve =
        Curve { base: Span::from_secs(3600), max: Span::from_secs(3600), ..request.curve };
    bench.ask(0, &request);
    assert_eq!(bench.run_until(7_200_000), []);
    assert_eq!(bench.scheduler.stats(), Stats { abandoned: 1, ..Stats::default() });
}

#[test]
fn a_job_with_many_retries_takes_turns_with_the_others() {
    let mut bench = Bench::new(Some(rate(2)));
    for index in 0..3 {
        bench.ask(0, &wanted_for_index("big", index));
    }
    bench.ask(0, &wanted("small", 1));
    let expected = [(10_000, "big"), (10_500, "small"), (11_000, "big"), (11_500, "big")];
    assert_eq!(bench.run_until(60_000), expected);
}

#[test]
fn a_namespace_with_a_rate_does_not_use_the_clusters() {
    let mut bench = Bench::new(Some(rate(1)));
    for job in ["own-1", "own-2"] {
        let mut request = RetryWanted { namespace_rate: Some(rate(10)), ..wanted(job, 1) };
        request.retry.job.namespace = "own".into();
        bench.ask(0, &request);
    }
    bench.ask(0, &wanted("a", 1));
    bench.ask(0, &wanted("b", 1));
    let expected = [(10_000, "a"), (10_000, "own-1"), (10_100, "own-2"), (11_000, "b")];
    assert_eq!(bench.run_until(60_000), expected);
}

#[test]
fn lifting_a_namespaces_rate_frees_its_queued_retries() {
    let mut bench = Bench::new(None);
    for job in ["a", "b"] {
        bench.ask(10_000, &RetryWanted { namespace_rate: Some(rate(1)), ..wanted(job, 1) });
    }
    bench.ask(10_100, &wanted("b", 1));
    assert_eq!(bench.run_until(60_000), [(10_000, "a"), (10_100, "b")]);
}

#[test]
fn repeated_requests_neither_lose_a_place_nor_take_a_second() {
    let mut bench = Bench::new(Some(rate(1)));
    for job in ["a", "b", "c", "b", "a"] {
        bench.ask(10_000, &wanted(job, 1));
    }
    let expected = [(10_000, "a"), (10_000, "a"), (11_000, "b"), (12_000, "c")];
    assert_eq!(bench.run_until(60_000), expected);
}

#[test]
fn no_rate_is_spent_on_a_retry_that_another_replica_released() {
    let mut bench = Bench::new(Some(rate(1)));
    for job in ["a", "b", "c"] {
        bench.ask(10_000, &wanted(job, 1));
    }
    let due = RetryDue { retry: wanted("b", 1).retry, not_before: at(10_000) };
    bench.scheduler.handle_due(at(10_500), &due);
    assert_eq!(bench.run_until(60_000), [(10_000, "a"), (11_000, "c")]);
}

#[test]
fn a_full_scheduler_still_answers_and_keeps_the_soonest_timers() {
    let mut bench = Bench::new(None);
    bench.scheduler.capacity = 2;
    for (job, streak) in [("late", 3), ("soon", 1), ("next", 2)] {
        assert!(matches!(bench.ask(0, &wanted(job, streak))[..], [Answer::Scheduled(..)]));
    }
    assert_eq!(bench.run_until(39_000), [(10_000, "soon"), (20_000, "next")]);
    assert!(matches!(bench.ask(40_000, &wanted("late", 3))[..], [Answer::Due(..)]));
}

#[test]
fn a_clock_that_is_set_back_releases_nothing_early() {
    let mut bench = Bench::new(Some(rate(1)));
    bench.ask(10_000, &wanted("a", 1));
    bench.ask(10_000, &wanted("b", 1));
    assert_eq!(bench.scheduler.poll(at(2_000)), []);
    assert_eq!(bench.run_until(60_000), [(10_000, "a"), (10_000, "b")]);
}

#[test]
fn the_due_answer_continues_the_trace_of_the_request() {
    let mut scheduler = Scheduler::new(None);
    scheduler.handle_wanted(at(0), &wanted("a", 1), Some("trace".into()));
    assert!(
        matches!(&scheduler.poll(at(10_000))[..], [Answer::Due(_, Some(trace))] if trace == "trace")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_requests_are_each_answered_within_bounds_and_leave_nothing_behind(
        steps in prop::collection::vec((0..3000_i64, 0..4_u8, 0..3_u32, 1..4_u32, 0..8_u8), 1..80),
        cluster_rate in prop::option::of(1..4_u32),
    ) {
        let mut bench = Bench::new(cluster_rate.map(rate));
        bench.scheduler.capacity = 6;
        let mut now = 0;
        for (pause, job, index, streak, kind) in steps {
            now += pause;
            let mut request = wanted(&job.to_string(), streak);
            request.retry.index = Some(index);
            request.curve.jitter = 0.5;
            request.namespace_rate = (kind == 1).then(|| rate(1));
            if kind == 0 {
                bench.scheduler.handle_finished(&request.retry.job);
                continue;
            }
            let answers = bench.ask(now, &request);
            let own = answers.iter().filter(|answer| match answer {
                Answer::Scheduled(RetryScheduled { retry, not_before }, _)
                | Answer::Due(RetryDue { retry, not_before }, _) => {
                    *retry == request.retry && *not_before == request.earliest()
                }
            });
            prop_assert_eq!(own.count(), 1);
            prop_assert!(bench.scheduler.timers.len() <= 6);
        }
        bench.run_until(now + 3_600_000);
        let Scheduler { timers, deadlines, queues, stats, .. } = bench.scheduler;
        prop_assert!(timers.is_empty() && deadlines.is_empty() && queues.is_empty());
        prop_assert_eq!((stats.waiting, stats.queued), (0, 0));
    }

    #[test]
    fn releases_keep_to_the_rate_however_requests_arrive(
        pauses in prop::collection::vec(0..300_i64, 2..60),
        per_second in prop::sample::select(vec![4_u32, 10, 100]),
    ) {
        let mut bench = Bench::new(Some(rate(per_second)));
        let mut now = 10_000;
        for (job, pause) in pauses.iter().enumerate() {
            now += pause;
            bench.ask(now, &wanted(&job.to_string(), 1));
        }
        let released = bench.run_until(now + 60_000);
        prop_assert_eq!(released.len(), pauses.len());
        for (count, (millis, _)) in (0..).zip(&released) {
            prop_assert!(millis - released[0].0 >= count * 1000 / i64::from(per_second));
        }
    }
}

#[test]
fn each_queued_retry_is_told_its_turn_and_is_kept_until_then_without_another_question() {
    let mut bench = Bench::new(Some(rate(10)));
    let turns: Vec<_> = (0..600)
        .map(|job| match bench.ask(10_000, &wanted(&format!("{job:03}"), 1)).pop().unwrap() {
            Answer::Scheduled(said, _) => bench.scheduler.with_turn(said).turn_at.unwrap(),
            Answer::Due(..) => at(10_000),
        })
        .collect();
    let released = bench.run_until(100_000).into_iter().map(|(millis, _)| at(millis));
    assert_eq!(released.collect::<Vec<_>>(), turns);
}
