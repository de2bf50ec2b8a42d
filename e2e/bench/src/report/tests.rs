use super::{targets::Bound, *};
use crate::{
    figure::RATE,
    plan::Contender::{Default, Jobwright, Tuned},
};

fn burst(rates: &[(Contender, f64)]) -> Report {
    let conditions = Conditions {
        date: "2026-01-01".into(),
        processor: "a processor".into(),
        cores: 2,
        load_before: 0.0,
        kubernetes: "1.34.3".into(),
        scale: Scale(1.0),
        optimised: true,
    };
    let run = |&(contender, rate): &(Contender, f64)| Run {
        description: format!("{} Jobs", if contender == Default { 50 } else { 1000 }),
        figures: vec![Figure::new(RATE, rate, "Jobs/s")],
        ..Run::new(Workload::Burst, contender)
    };
    Report { conditions, runs: rates.iter().map(run).collect() }
}

fn verdicts(report: &Report) -> [Option<bool>; 2] {
    let row = report.rows().remove(0);
    [row.target, row.aim].map(|verdict| verdict.unwrap().met)
}

#[test]
fn the_ratio_is_of_medians_and_against_the_tuned_built_in() {
    let report = burst(&[
        (Jobwright, 10.0),
        (Jobwright, 60.0),
        (Jobwright, 61.0),
        (Tuned, 50.0),
        (Default, 3.0),
    ]);
    assert_eq!(report.rows()[0].ratio, Some(1.2));
    assert_eq!(verdicts(&report), [Some(true), Some(false)]);
}

#[test]
fn a_bound_is_met_at_its_limit_and_missed_beyond() {
    for (bound, limit, beyond) in [
        (Bound::AtMost(5.0), 5.0, 5.001),
        (Bound::AtLeast(0.95), 0.95, 0.949),
        (Bound::RatioAtMost(0.4), 0.4, 0.401),
        (Bound::RatioAtLeast(1.1), 1.1, 1.099),
        (Bound::TimesLess(20.0), 0.05, 0.051),
    ] {
        let met = |number| bound.judge(Some(number), Some(number)).met;
        assert_eq!([met(limit), met(beyond)], [Some(true), Some(false)], "{bound:?}");
    }
}

#[test]
fn a_ratio_is_not_judged_without_the_tuned_built_in() {
    assert_eq!(verdicts(&burst(&[(Jobwright, 60.0), (Default, 3.0)])), [None, None]);
    assert_eq!(verdicts(&burst(&[(Jobwright, 60.0), (Tuned, 0.0)])), [None, None]);
}

#[test]
fn a_failed_run_is_shown_and_leaves_the_target_unjudged() {
    let mut report = burst(&[(Jobwright, 90.0), (Tuned, 50.0)]);
    report
        .runs
        .push(Run { error: Some("it stalled".into()), ..Run::new(Workload::Burst, Jobwright) });
    assert_eq!(verdicts(&report), [None, None]);
    assert!(table(&report).contains("FAILED with Jobwright: it stalled"));
}

#[test]
fn the_table_shows_ranges_misses_and_smaller_workloads() {
    let text =
        table(&burst(&[(Jobwright, 48.0), (Jobwright, 52.0), (Tuned, 50.0), (Default, 3.0)]));
    for expected in [
        "### burst: 1000 Jobs",
        "| rate (Jobs/s) | 50.0 (48.0–52.0) | 50.0           | 3.00 †           | 1.00  |",
        "† The default built-in ran 50 Jobs.",
        "### Targets: 0 met, 1 missed",
        "ratio ≥ 1.2: MISSED",
    ] {
        assert!(text.contains(expected), "no {expected:?} in:\n{text}");
    }
}

#[test]
fn a_scaled_run_says_so_in_the_table_and_the_chart() {
    let mut report = burst(&[(Jobwright, 60.0), (Tuned, 50.0)]);
    report.conditions.scale = Scale(0.1);
    assert!(table(&report).contains("Scale 0.1") && chart(&report).contains("Scale 0.1"));
}

#[test]
fn a_report_survives_json() {
    let report = burst(&[(Jobwright, 60.5), (Tuned, 50.0)]);
    assert_eq!(serde_json::from_str::<Report>(&report.json().unwrap()).unwrap(), report);
}

#[test]
fn a_later_report_replaces_a_workload_whole() {
    let merged = burst(&[(Jobwright, 1.0), (Tuned, 2.0)]).merge(burst(&[(Jobwright, 3.0)]));
    assert_eq!(merged.unwrap(), burst(&[(Jobwright, 3.0)]));
}

#[test]
fn reports_of_different_scales_are_not_merged() {
    let mut small = burst(&[]);
    small.conditions.scale = Scale(0.1);
    assert!(burst(&[]).merge(small).is_err());
}

#[test]
fn bars_are_proportional_from_zero_and_text_is_escaped() {
    let mut report = burst(&[(Jobwright, 100.0), (Tuned, 25.0)]);
    report.runs[0].description = "<b> & co".into();
    let svg = chart(&report);
    for expected in [r#"width="340.0""#, r#"width="85.0""#, "more is better", "&lt;b> &amp; co"] {
        assert!(svg.contains(expected), "no {expected:?} in:\n{svg}");
    }
}
