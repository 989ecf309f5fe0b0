//! Writes data to a claim, and checks later that it is still there.

use serde_json::Value;

use super::fixture::Case;
use crate::harness::cluster::api::*;

impl Case {
    /// Creates the claim unless it exists, and writes to it from a temporary pod. Returns the PV
    /// and the data's checksum.
    #[track_caller]
    pub fn with_data(&self, claim: &str, size: &str) -> (Value, String) {
        if self.get(CLAIM, claim).is_null() {
            self.apply(self.claim(claim, size));
        }
        let checksum = self.with_temporary_pod(claim, |pod| self.write(pod, claim));
        (self.bound(claim), checksum)
    }

    #[track_caller]
    pub fn assert_data(&self, claim: &str, checksum: &str) {
        assert_eq!(self.with_temporary_pod(claim, |pod| self.checksum(pod, claim)), checksum);
    }

    #[track_caller]
    fn with_temporary_pod(&self, claim: &str, act: impl FnOnce(&str) -> String) -> String {
        let pod = format!("visitor-of-{claim}");
        self.run(&pod, &[claim]);
        let outcome = act(&pod);
        self.remove(POD, &pod);
        outcome
    }
}
