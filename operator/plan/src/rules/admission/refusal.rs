//! Why an object could not be created again.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "ResourceQuota {quota} allows {limit} of {resource}, which is too little even after the \
         old object is deleted"
    )]
    Quota { quota: String, resource: String, limit: String },
    /// The API server's own words.
    #[error("{0}")]
    Other(String),
}
