//! A pool's rule for growing volumes that fill up.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::{Bytes, config::SIZE_PATTERN, schema};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct AutoGrowth {
    /// A volume grows when it is fuller than this: 10% to 99%.
    #[serde(default)]
    pub threshold: Threshold,
    /// How much is added: a share of the volume's size, or a size like 10Gi.
    #[serde(default)]
    pub step: GrowthStep,
    /// The size at which a volume stops growing by itself, like 500Gi.
    #[schemars(schema_with = "limit_schema")]
    pub limit: Bytes,
}

/// How full a volume may be, in percent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Threshold(pub u32);

/// How much one growth adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum GrowthStep {
    Percent(u32),
    Amount(Bytes),
}

/// Text that is not a [`Threshold`] or a [`GrowthStep`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AutoGrowthError {
    #[error("{0:?} is not a threshold; write a percentage from 10% to 99%")]
    Threshold(String),
    #[error("{0:?} is not a step; write a percentage like 25%, or a size like 10Gi")]
    Step(String),
}

impl Default for Threshold {
    fn default() -> Self {
        Self(80)
    }
}

impl Default for GrowthStep {
    fn default() -> Self {
        Self::Percent(25)
    }
}

impl GrowthStep {
    /// What it adds to a volume of this size.
    pub fn of(self, size: Bytes) -> Bytes {
        match self {
            Self::Percent(percent) => size.scaled(percent.into(), 100),
            Self::Amount(amount) => amount,
        }
    }
}

impl FromStr for Threshold {
    type Err = AutoGrowthError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percent = text.strip_suffix('%').and_then(|number| number.parse().ok());
        let percent = percent.filter(|percent| (10..100).contains(percent));
        percent.map(Self).ok_or_else(|| AutoGrowthError::Threshold(text.chars().take(40).collect()))
    }
}

impl FromStr for GrowthStep {
    type Err = AutoGrowthError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            Some(number) => number.parse().ok().map(Self::Percent),
            None => text.parse().ok().map(Self::Amount),
        };
        parsed.ok_or_else(|| AutoGrowthError::Step(text.chars().take(40).collect()))
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

impl fmt::Display for GrowthStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Amount(amount) => f.write_str(&amount.quantity().0),
        }
    }
}

impl TryFrom<String> for Threshold {
    type Error = AutoGrowthError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl TryFrom<String> for GrowthStep {
    type Error = AutoGrowthError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Threshold> for String {
    fn from(threshold: Threshold) -> Self {
        threshold.to_string()
    }
}

impl From<GrowthStep> for String {
    fn from(step: GrowthStep) -> Self {
        step.to_string()
    }
}

impl JsonSchema for Threshold {
    fn schema_name() -> Cow<'static, str> {
        "Threshold".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema::text_with_advice(
            "^[1-9][0-9]%$",
            "type(self) == string && self.matches('^[1-9][0-9]%$')",
            "threshold is how full a volume may be: write 10% to 99%, like 80%",
        )
    }
}

impl JsonSchema for GrowthStep {
    fn schema_name() -> Cow<'static, str> {
        "GrowthStep".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema::text_with_advice(
            &format!("^([1-9][0-9]{{0,2}}%|{SIZE_PATTERN})$"),
            "type(self) == string && self.matches('^[0-9.]*[1-9][0-9.]*(%|[KMGTPE]i|[kMGTPE])$')",
            "step must be above zero and have a unit: a percentage like 25%, or a size like 10Gi",
        )
    }
}

fn limit_schema(_: &mut SchemaGenerator) -> Schema {
    schema::text_with_advice(
        &format!("^{SIZE_PATTERN}$"),
        "type(self) == string && self.matches('^[0-9.]*[1-9][0-9.]*([KMGTPE]i|[kMGTPE])$')",
        "limit must be above zero and have a unit, like 500Gi or 2Ti",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_limit_is_required() {
        let read = |json| serde_json::from_str::<AutoGrowth>(json).ok();
        let (threshold, step, limit) = (Threshold(80), GrowthStep::Percent(25), Bytes::gib(5));
        assert_eq!(read(r#"{"limit": "5Gi"}"#), Some(AutoGrowth { threshold, step, limit }));
        assert_eq!(read(r#"{"threshold": "80%"}"#), None);
    }

    #[test]
    fn a_step_is_a_share_or_a_size() {
        for (text, added) in [("25%", 2), ("200%", 16), ("3Gi", 3)] {
            let step: GrowthStep = text.parse().unwrap();
            assert_eq!(
                (step.of(Bytes::gib(8)), step.to_string()),
                (Bytes::gib(added), text.into())
            );
        }
    }

    #[test]
    fn a_threshold_is_a_percentage_that_a_volume_can_pass() {
        assert_eq!("99%".parse(), Ok(Threshold(99)));
        for text in ["80", "0.8", "100%", "9%", "%", "10Gi"] {
            assert!(text.parse::<Threshold>().is_err(), "{text}");
        }
    }
}
