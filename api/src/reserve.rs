//! The part of a filesystem that is never handed out.

use std::{borrow::Cow, fmt, str::FromStr};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::Bytes;

/// A share of a filesystem, or a fixed amount of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "IntOrString", into = "String")]
pub enum Reserve {
    Percent(u8),
    Amount(Bytes),
}

/// Text that is not a [`Reserve`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a reserve; write a percentage like 5%, a size like 20Gi, or 0")]
pub struct ReserveError(String);

impl Reserve {
    /// The default, which on kubelet's own filesystem stays clear of its eviction thresholds.
    pub const fn default_for(holds_kubelet: bool) -> Self {
        Self::Percent(if holds_kubelet { 20 } else { 5 })
    }

    pub fn of(self, total: Bytes) -> Bytes {
        match self {
            Self::Percent(percent) => total.scaled(percent.into(), 100),
            Self::Amount(amount) => amount,
        }
    }
}

impl FromStr for Reserve {
    type Err = ReserveError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|n| *n < 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Amount),
        };
        parsed.ok_or_else(|| ReserveError(text.chars().take(40).collect()))
    }
}

impl TryFrom<IntOrString> for Reserve {
    type Error = ReserveError;

    fn try_from(value: IntOrString) -> Result<Self, Self::Error> {
        match value {
            IntOrString::Int(0) => Ok(Self::Amount(Bytes::ZERO)),
            IntOrString::Int(number) => Err(ReserveError(number.to_string())),
            IntOrString::String(text) => text.parse(),
        }
    }
}

impl fmt::Display for Reserve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Percent(percent) => write!(f, "{percent}%"),
            Self::Amount(amount) => f.write_str(&amount.quantity().0),
        }
    }
}

impl From<Reserve> for String {
    fn from(reserve: Reserve) -> Self {
        reserve.to_string()
    }
}

impl JsonSchema for Reserve {
    fn schema_name() -> Cow<'static, str> {
        "Reserve".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({ "type": "string", "maxLength": 32 })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_text_is_refused_or_reads_back_the_same(text in "[-+0-9.%GiM é]{0,6}") {
            if let Ok(reserve) = text.parse::<Reserve>() {
                prop_assert_eq!(reserve.to_string().parse(), Ok(reserve));
                prop_assert!(!matches!(reserve, Reserve::Percent(100..)));
            }
        }
    }

    #[test]
    fn a_bare_number_is_a_mistake_unless_it_is_zero() {
        let read = |json| serde_json::from_str::<Reserve>(json).map(|r| r.of(Bytes::gib(100))).ok();
        assert_eq!(read("0"), Some(Bytes::ZERO));
        assert_eq!(read(r#""5%""#), Some(Bytes::gib(5)));
        assert_eq!(read(r#""20Gi""#), Some(Bytes::gib(20)));
        assert_eq!(read("5"), None);
        assert_eq!(read(r#""100%""#), None);
    }
}
