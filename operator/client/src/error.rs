//! Why a request failed.

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    NotFound(String),
    /// The object is not what the cache said.
    #[error("{0}")]
    Conflict(String),
    /// Validation, admission, RBAC or a disruption budget said no.
    #[error("{0}")]
    Refused(String),
    #[error("the API server did not answer: {0}")]
    Unavailable(String),
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return Self::Unavailable(root_cause(&error)) };
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        let budget = causes.find(|cause| cause.reason == "DisruptionBudget");
        match (status.code, budget) {
            (_, Some(budget)) => Self::Refused(format!("{} {}", status.message, budget.message)),
            (404, _) => Self::NotFound(status.message),
            (409, _) => Self::Conflict(status.message),
            (422, _) if status.message.contains("metadata.uid") => Self::Conflict(status.message),
            (400 | 403 | 413 | 422, _) => Self::Refused(status.message),
            _ => Self::Unavailable(status.message),
        }
    }
}

/// The innermost error, which says the most: "connection refused" and not "service error".
fn root_cause(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
