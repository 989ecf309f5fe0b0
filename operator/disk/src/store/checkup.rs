//! Whether a copy is fit for use, as far as that shows without mounting it.

use std::{collections::BTreeMap, io};

use crate::{
    Damage, Result, Store, Usage,
    error::Context,
    sys::{btrfs, project::Quotas},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checkup {
    /// As from [`Store::usage`].
    pub usage: Option<Usage>,
    pub damage: Option<Damage>,
    /// Its project or qgroup, if [`Store::quota_usage`] is enough to notice a change in `usage`.
    pub quota_id: Option<u64>,
}

impl Store {
    /// Reads how full a copy is, and looks for damage. It changes no data.
    pub fn check_up(&self, name: &str) -> Result<Checkup> {
        let copy = self.open_copy(self.require(name)?)?;
        let driver = copy.record.backend.driver();
        let damage = driver.damage(&copy)?;
        let usage = if damage.is_some() { None } else { driver.fresh_usage(&copy)? };
        let quota_id = usage.and_then(|usage| driver.quota_id(&copy, usage));
        Ok(Checkup { usage, damage, quota_id })
    }

    /// The bytes that are used in these projects or qgroups, and perhaps in others. It opens no copy.
    pub fn quota_usage(&self, ids: &[u64]) -> Result<BTreeMap<u64, u64>> {
        let read = || {
            if ids.is_empty() {
                return Ok(BTreeMap::new());
            }
            if btrfs::is_btrfs(&self.root)? {
                return btrfs::referenced_by_all(&self.root);
            }
            let quotas = Quotas::of(&self.root)?;
            let used = |id: u64| quotas.account(id.try_into().map_err(io::Error::other)?);
            ids.iter().map(|id| Ok((*id, used(*id)?.bytes))).collect()
        };
        read().context(|| format!("read the quotas of {}", self.path().display()))
    }
}
