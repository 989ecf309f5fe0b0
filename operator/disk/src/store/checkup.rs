//! Whether a copy is fit for use, as far as that shows without mounting it.

use crate::{Damage, Result, Store, Usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkup {
    /// As from [`Store::usage`].
    pub usage: Option<Usage>,
    pub damage: Option<Damage>,
}

impl Store {
    /// Reads how full a copy is, and looks for damage. It changes no data.
    pub fn check_up(&self, name: &str) -> Result<Checkup> {
        let copy = self.open_copy(self.require(name)?)?;
        let driver = copy.record.backend.driver();
        let damage = driver.damage(&copy)?;
        let usage = if damage.is_some() { None } else { driver.fresh_usage(&copy)? };
        Ok(Checkup { usage, damage })
    }
}
