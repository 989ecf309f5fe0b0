//! Steps that several planners share.

pub(crate) mod evict;
pub(crate) mod rebind;
pub(crate) mod saved_pod;
