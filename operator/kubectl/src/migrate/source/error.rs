//! Why a configuration cannot be imported. Each message follows the name of the file.

pub type Result<T> = std::result::Result<T, SourceError>;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("is larger than 4Mi, which is too large for a local-path configuration")]
    TooLarge,
    #[error("is not UTF-8 or UTF-16 text; save it as UTF-8")]
    Encoding,
    #[error("is neither JSON nor YAML: {0}")]
    Syntax(String),
    #[error("its config.json is not JSON: {0}")]
    Embedded(serde_json::Error),
    #[error("has a StorageClass that is not valid: {0}")]
    Class(serde_json::Error),
    #[error("{0} {1}")]
    Part(String, #[source] Box<SourceError>),
    #[error(
        "holds no nodePathMap, and no ConfigMap with a config.json; give local-path-provisioner's config.json, ConfigMap, manifest or Helm values, or the output of `kustomize build`"
    )]
    NoConfig,
    #[error(
        "holds {0} local-path configurations; pass a file with only one of them to -f, or choose the cluster's with --namespace"
    )]
    Several(usize),
    #[error("{0} must be {1}")]
    Shape(String, &'static str),
    #[error("names {0} twice; keep only the one that is in use")]
    Twice(String),
    #[error("the reclaimPolicy of class {class} is {found}; write Retain or Delete")]
    ReclaimPolicy { class: String, found: String },
    #[error(
        "{0} may decide whether data is kept, and import does not know it; remove it, and say Retain or Delete in the class's reclaimPolicy (storageClass.reclaimPolicy in Helm values)"
    )]
    UnknownKey(String),
    #[error(
        "its teardownCommand runs {0}, and import cannot tell whether that keeps data; import a file without that key, in which each class has reclaimPolicy: Retain unless the program only erases"
    )]
    TeardownCommand(String),
    #[error(
        "{0} may decide whether data is kept, and import cannot read it; run import without -f, or give it the output of `helm template` or `kustomize build`"
    )]
    Unreadable(String),
}
