//! Exact byte counts, read from and written as Kubernetes quantities.

use std::{borrow::Cow, fmt, iter::Sum, ops, str::FromStr};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const BINARY_UNITS: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A number of bytes. Arithmetic saturates, so no request can wrap a sum around.
///
/// `Display` rounds for people (`2.7Ti`); [`Bytes::quantity`] and serde are exact.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "String", into = "String")]
pub struct Bytes(pub u64);

/// Text that is not a Kubernetes quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a size; write one like 500Mi, 20Gi or 1.5Ti")]
pub struct QuantityError(String);

impl Bytes {
    pub const ZERO: Self = Self(0);

    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 20))
    }

    pub const fn gib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 30))
    }

    /// `self * numerator / denominator`, rounded down.
    pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
        let exact = u128::from(self.0) * u128::from(numerator) / u128::from(denominator.max(1));
        Self(u64::try_from(exact).unwrap_or(u64::MAX))
    }

    /// The exact value, in the largest binary unit that divides it.
    pub fn quantity(self) -> Quantity {
        let power = if self.0 == 0 { 0 } else { self.0.trailing_zeros() / 10 };
        Quantity(format!("{}{}", self.0 >> (10 * power), BINARY_UNITS[power as usize]))
    }
}

/// Reads a quantity as a count of `10^-decimals` units: 0 for bytes, 3 for millicores.
///
/// Like Kubernetes it rounds fractions up and caps the result at `i64::MAX`.
pub fn parse_scaled(text: &str, decimals: u8) -> Result<u64, QuantityError> {
    let invalid = || QuantityError(text.chars().take(40).collect());
    let unsigned = text.strip_prefix('+').unwrap_or(text);
    let number_end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = unsigned.split_at(number_end.unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| invalid())?;
    let (binary, decimal) = unit_powers(suffix).ok_or_else(invalid)?;

    let exponent = i64::from(decimal) + i64::from(decimals) - fraction.len() as i64;
    let power = 10u128.saturating_pow(u32::try_from(exponent.unsigned_abs()).unwrap_or(u32::MAX));
    let value = digits.saturating_mul(1 << (10 * binary));
    let value = if exponent < 0 { value.div_ceil(power) } else { value.saturating_mul(power) };
    Ok(value.min(i64::MAX as u128) as u64)
}

/// A suffix as powers of 1024 and of 10.
fn unit_powers(suffix: &str) -> Option<(usize, i16)> {
    const DECIMAL_UNITS: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(power) = BINARY_UNITS.iter().position(|unit| *unit == suffix) {
        Some((power, 0))
    } else if let Some(step) = DECIMAL_UNITS.iter().position(|unit| *unit == suffix) {
        Some((0, 3 * step as i16 - 9))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

impl FromStr for Bytes {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_scaled(text, 0).map(Self)
    }
}

impl TryFrom<String> for Bytes {
    type Error = QuantityError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Bytes> for String {
    fn from(bytes: Bytes) -> Self {
        bytes.quantity().0
    }
}

impl fmt::Display for Bytes {
    /// Rounds down, so that free space is never overstated.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.checked_ilog2().unwrap_or(0) / 10;
        let tenths = (u128::from(self.0) * 10) >> (10 * power);
        let unit = BINARY_UNITS[power as usize];
        match (tenths / 10, tenths % 10) {
            (whole, tenth) if tenth == 0 || whole >= 100 => write!(f, "{whole}{unit}"),
            (whole, tenth) => write!(f, "{whole}.{tenth}{unit}"),
        }
    }
}

impl ops::Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Sub for Bytes {
    type Output = Self;

    /// Stops at zero.
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, ops::Add::add)
    }
}

impl JsonSchema for Bytes {
    fn schema_name() -> Cow<'static, str> {
        "Bytes".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "maxLength": 32 })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        for (text, bytes) in [
            ("0", 0),
            ("+1Ki", 1024),
            ("1.5Gi", 3 << 29),
            (".5Ki", 512),
            ("1G", 1_000_000_000),
            ("1e3", 1000),
            ("1E", 1_000_000_000_000_000_000),
            ("1288490188800m", 1_288_490_189),
            ("9007199254740993", 9_007_199_254_740_993),
            ("100Ei", i64::MAX as u64),
        ] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)), "{text}");
        }
        assert_eq!(parse_scaled("1.25", 3), Ok(1250));
        assert_eq!(parse_scaled("100m", 3), Ok(100));
    }

    #[test]
    fn near_misses_are_refused() {
        for text in ["", "Gi", "1GB", "1gi", "-1Gi", "1 Gi", "1.2.3", "1,5Gi", "1e", "."] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn display_rounds_down() {
        for (bytes, text) in
            [(0, "0"), (1023, "1023"), ((2 << 30) - 1, "1.9Gi"), ((840 << 30) + (1 << 29), "840Gi")]
        {
            assert_eq!(Bytes(bytes).to_string(), text);
        }
    }

    proptest! {
        #[test]
        fn the_written_form_is_exact(count in 0..=i64::MAX as u64, shift in 0..60u32) {
            let bytes = Bytes(count >> shift << shift);
            prop_assert_eq!(bytes.quantity().0.parse(), Ok(bytes));
        }

        #[test]
        fn any_text_is_refused_or_within_range(text in "[-+0-9.eEKMGimn é]{0,48}") {
            prop_assert!(parse_scaled(&text, 3).map_or(true, |value| value <= i64::MAX as u64));
        }
    }
}
