//! Reporting timings.

use std::time::Duration;

/// Prints the median and minimum of both sets, neither of which may be empty, and their ratios.
pub fn compare(title: &str, ours: &[Duration], peer: &str, theirs: &[Duration]) {
    let (ours, theirs) = (summary(ours), summary(theirs));
    println!("{title}");
    for (name, (median, minimum)) in [("vouchsafe", ours), (peer, theirs)] {
        println!("  {name:<20} median {median:7.2} ms   minimum {minimum:7.2} ms");
    }
    let (median, minimum) = (ours.0 / theirs.0, ours.1 / theirs.1);
    println!("  {:<20} median {median:7.2}      minimum {minimum:7.2}", "ratio");
}

fn summary(samples: &[Duration]) -> (f64, f64) {
    let mut sorted: Vec<_> = samples.iter().map(|it| it.as_secs_f64() * 1e3).collect();
    sorted.sort_by(f64::total_cmp);
    (sorted[sorted.len() / 2], sorted[0])
}
