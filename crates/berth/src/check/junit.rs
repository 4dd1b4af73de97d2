//! The results of a check as JUnit XML, with a test case for each run.

use berth_snapshot::printable;

use super::outcome::Outcome;
use super::report::{Report, Run, Tally};

pub fn document(report: &Report) -> String {
    let all = || report.runs.values().flatten();
    let (Tally { failed, skipped, .. }, seconds) = (Tally::of(all()), all().fold(0.0, |sum, run| sum + run.seconds));
    let totals =
        format!(r#"tests="{}" failures="{failed}" errors="0" skipped="{skipped}" time="{seconds:.3}""#, all().count());
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite name=\"berth check\" {totals}>\n"
    );
    for (scenario, runs) in &report.runs {
        for (run, number) in runs.iter().zip(1..) {
            let name = if number == 1 { scenario.to_string() } else { format!("{scenario} (run {number})") };
            xml += &case(&name, run);
        }
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn case(name: &str, Run { outcome, seconds }: &Run) -> String {
    let message = escaped(outcome.message());
    let detail = match outcome {
        Outcome::Passed { .. } => format!("<system-out>{message}</system-out>"),
        Outcome::Skipped { .. } => format!(r#"<skipped message="{message}"/>"#),
        Outcome::Failed { cause, why, .. } => {
            let why: Vec<_> = why.as_deref().unwrap_or(outcome.message()).lines().map(escaped).collect();
            format!(r#"<failure type="{}" message="{message}">{}</failure>"#, escaped(cause), why.join("\n"))
        }
    };
    format!("    <testcase classname=\"berth.check\" name=\"{name}\" time=\"{seconds:.3}\">{detail}</testcase>\n")
}

/// XML has no way to write most control characters, or the last two code points of the first plane.
fn escaped(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    #[test]
    fn cluster_text_stays_text() {
        assert_eq!(super::escaped("<a b=\"&\">\u{1b}\u{ffff}"), "&lt;a b=&quot;&amp;&quot;&gt;  ");
    }
}
