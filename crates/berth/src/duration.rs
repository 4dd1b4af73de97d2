//! Durations as Kubernetes users write them: `50s`, `1h30m`, `0.5s`.

use std::time::Duration;

pub fn parse(text: &str) -> Result<Duration, String> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let read = || {
        let (mut seconds, mut rest) = (0.0, text);
        while !rest.is_empty() {
            let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
            let unit;
            (unit, rest) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
            let (_, scale) =
                [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)].into_iter().find(|(name, _)| *name == unit)?;
            seconds += number.parse::<f64>().ok()? * scale;
        }
        Duration::try_from_secs_f64(seconds).ok().filter(|duration| duration.as_millis() > 0)
    };
    read().ok_or_else(|| "expected a positive duration such as 50s, 2m or 1h30m".into())
}
