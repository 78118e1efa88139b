//! Lengths of time as people type them in flags.

use jiff::{SignedDuration, Span, SpanRelativeTo};
use std::time::Duration;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("use a length of time such as 90s, 2h or 7d")]
pub struct InvalidDuration;

/// A positive length of time such as `90s`, `1h30m` or `7d`. A day is 24 hours.
pub fn parse(text: &str) -> Result<SignedDuration, InvalidDuration> {
    let span: Span = text.parse().map_err(|_| InvalidDuration)?;
    match span.to_duration(SpanRelativeTo::days_are_24_hours()) {
        Ok(duration) if duration.is_positive() => Ok(duration),
        _ => Err(InvalidDuration),
    }
}

/// As [`parse`], in the type that timers take.
pub fn parse_std(text: &str) -> Result<Duration, InvalidDuration> {
    Ok(parse(text)?.unsigned_abs())
}

#[test]
fn only_a_positive_length_with_a_unit_is_taken() {
    for (text, millis) in [("500ms", 500), ("90s", 90_000), ("1h30m", 5_400_000), ("7d", 604_800_000)] {
        assert_eq!(parse(text), Ok(SignedDuration::from_millis(millis)), "{text}");
    }
    for text in ["", "10", "0s", "-5m", "1 month", "soon"] {
        assert_eq!(parse(text), Err(InvalidDuration), "{text}");
    }
}
