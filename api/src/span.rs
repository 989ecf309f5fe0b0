//! Durations as users write them.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

const UNITS: [(char, u64); 4] = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];

/// A whole number of seconds, written like `90s`, `15m`, `1h30m` or `7d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(u64);

/// Text that is not a [`Span`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration; write one like 30s, 15m, 12h or 7d")]
pub struct SpanError(String);

impl Span {
    pub const fn seconds(count: u64) -> Self {
        Self(count)
    }

    pub const fn duration(self) -> Duration {
        Duration::from_secs(self.0)
    }
}

impl FromStr for Span {
    type Err = SpanError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let term = |term: &str| {
            UNITS.iter().find_map(|(unit, seconds)| {
                let count: u32 = term.strip_suffix(*unit)?.parse().ok()?;
                Some(u64::from(count) * seconds)
            })
        };
        text.split_inclusive(|c: char| !c.is_ascii_digit())
            .try_fold(0u64, |sum, next| sum.checked_add(term(next)?))
            .filter(|_| !text.is_empty())
            .map(Self)
            .ok_or_else(|| SpanError(text.chars().take(40).collect()))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0;
        for (unit, seconds) in UNITS {
            if rest >= seconds || (self.0 == 0 && seconds == 1) {
                write!(f, "{}{unit}", rest / seconds)?;
                rest %= seconds;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for Span {
    type Error = SpanError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        crate::schema::text_with_advice(
            "^([0-9]{1,9}[smhd]){1,4}$",
            "type(self) == string && self.matches('^([0-9]+[smhd])+$')",
            "write a duration in whole s, m, h or d, like 0s, 15m, 1h30m or 7d",
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn units_add_up_and_others_are_refused() {
        for (text, seconds) in [("0s", 0), ("90s", 90), ("1h30m", 5400), ("7d", 604_800)] {
            assert_eq!(text.parse(), Ok(Span(seconds)));
        }
        for text in ["", "5", "s", "1.5h", "1w", "-1s", "+1s", "1h 30m", "10ms", "1é"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    proptest! {
        #[test]
        fn the_written_form_is_exact(seconds in 0..1u64 << 40) {
            prop_assert_eq!(Span(seconds).to_string().parse(), Ok(Span(seconds)));
        }
    }
}
