//! Data in a claim, and the proof that it is still there.

use serde_json::Value;

use super::fixture::Case;
use crate::harness::cluster::api::*;

impl Case {
    /// Makes the claim unless it exists, and has a pod write to it and leave. Returns the PV and the
    /// checksum.
    #[track_caller]
    pub fn with_data(&self, claim: &str, size: &str) -> (Value, String) {
        if self.get(CLAIM, claim).is_null() {
            self.apply(self.claim(claim, size));
        }
        let checksum = self.visit(claim, |pod| self.write(pod, claim));
        (self.bound(claim), checksum)
    }

    #[track_caller]
    pub fn assert_data(&self, claim: &str, checksum: &str) {
        assert_eq!(self.visit(claim, |pod| self.checksum(pod, claim)), checksum);
    }

    #[track_caller]
    fn visit(&self, claim: &str, act: impl FnOnce(&str) -> String) -> String {
        let pod = format!("visitor-of-{claim}");
        self.run(&pod, &[claim]);
        let outcome = act(&pod);
        self.remove(POD, &pod);
        outcome
    }
}
