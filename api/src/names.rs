//! Every label, annotation and parameter name that localpool reads or writes.

use sha2::{Digest, Sha256};

/// The provisioner and the CSI driver.
pub const DRIVER: &str = "localpool.dev";
/// On PVs: keeps the object until its data has been dealt with.
pub const FINALIZER: &str = "localpool.dev/volume";

/// The topology key on nodes, and a label on what belongs to one. See [`crate::NodeName::label`].
pub const NODE: &str = "localpool.dev/node";
/// Label on PVs and PoolVolumes: their pool.
pub const POOL: &str = "localpool.dev/pool";

/// Label on claims: a [`crate::ClaimState`].
pub const STATE: &str = "localpool.dev/state";
/// Annotation on claims: a [`crate::Reason`].
pub const REASON: &str = "localpool.dev/reason";
/// Annotation on claims: the particulars of the reason, as of when it arose.
pub const MESSAGE: &str = "localpool.dev/message";
/// Annotation on claims: what only the controller knows of the reason, as JSON for the plugin.
pub const FACTS: &str = "localpool.dev/facts";
/// Annotation on claims: how often the chosen node was handed back because the pod did not fit.
pub const HANDED_BACK: &str = "localpool.dev/handed-back";
/// Annotation on claims: how often the claim was created again to leave a node.
pub const REPLACED: &str = "localpool.dev/replaced";
/// Annotation on claims: the generation of its PoolVolume at which re-placing it was called off.
pub const NOT_REPLACED: &str = "localpool.dev/not-replaced";
/// Annotation on claims: the data source, as `Kind/name`, that the claim had when it was released.
pub const RELEASED_SOURCE: &str = "localpool.dev/released-source";
/// Annotation on claims: the progress of recreating pods for a resize.
pub const RESTART: &str = "localpool.dev/restart";
/// Annotation on claims: the request that localpool has set from a StatefulSet's size annotation.
pub const RAISED_TO: &str = "localpool.dev/raised-to";
/// Annotation on a clone that waits for a source which cannot be reached: the name of that source's
/// volume. The clone is not filled from any other.
pub const SOURCE_VOLUME: &str = "localpool.dev/source-volume";
/// Annotation on claims: the size that the volume of the claim before it had grown to. Its own
/// volume is made as large.
pub const GROWN_TO: &str = "localpool.dev/grown-to";
/// Annotation on claims, until their pod is Ready: when they were released automatically.
pub const RELEASED_AT: &str = "localpool.dev/released-at";
/// Label on the pod that mounts a dangling claim: the claim's UID.
pub const MOUNT_POD_FOR: &str = "localpool.dev/mount-pod-for";

/// Annotation that users set on a claim to choose its [`crate::VolumeType`].
pub const VOLUME_TYPE: &str = "volumeType";
/// Annotation that users set on a class to choose its claims' [`crate::VolumeType`].
pub const DEFAULT_VOLUME_TYPE: &str = "defaultVolumeType";
/// Annotation that users set on another driver's claim or class: `"true"` or a duration.
pub const UNSTICK_RESIZE: &str = "localpool.dev/unstick-resize";
/// Annotation that users set on a StatefulSet, followed by the name of a claim template.
pub const SIZE_PREFIX: &str = "localpool.dev/size.";
/// Annotation that users set on a claim or StatefulSet: `"false"`, or a lower limit than its pool's
/// `resize.auto` has.
pub const AUTO_GROW: &str = "localpool.dev/auto-grow";
/// Annotation that users set on a claim, StatefulSet or class: how long after the loss of its node a
/// replica's claim is released, or `"false"`.
pub const RELEASE_AFTER: &str = "localpool.dev/release-after";
/// local-path-provisioner's class parameters or annotations for a volume's owner and mode. localpool
/// has a pool's `directory` instead, and says so where it meets one.
pub const OWNER_PATTERNS: [&str; 3] = ["userPattern", "groupPattern", "permPattern"];
/// The class parameter that names the pool.
pub const POOL_PARAMETER: &str = "pool";
/// The class parameter that confines its volumes to one of the pool's paths.
pub const NODE_PATH_PARAMETER: &str = "nodePath";
/// The class parameter that names its volumes' directories.
pub const PATH_PATTERN_PARAMETER: &str = "pathPattern";

/// Annotation on PVs: a [`crate::TypeSource`].
pub const VOLUME_TYPE_FROM: &str = "localpool.dev/volume-type-from";
/// Annotation on PVs: the release that made it.
pub const VERSION: &str = "localpool.dev/version";
/// Annotation on PVs: the node's full name.
pub const NODE_NAME: &str = "localpool.dev/node-name";
/// Annotation on PVs: the configured path that holds the volume.
pub const PATH: &str = "localpool.dev/path";
/// Annotation on PVs: the volume's directory, relative to [`PATH`].
pub const DIRECTORY: &str = "localpool.dev/directory";
/// Annotation on PVs: the identity that [`PATH`] had when the volume was made.
pub const DISK: &str = "localpool.dev/disk";
/// Annotation on PVs: a [`crate::Backend`].
pub const BACKEND: &str = "localpool.dev/backend";
/// Annotation on PVs: the name of the copy that holds the data, unless that is the PV's own name.
pub const COPY: &str = "localpool.dev/copy";
/// Annotation on a PV that names the target of a move before its commit: the PoolMove and the source,
/// which is still the volume, as JSON.
pub const UNCOMMITTED: &str = "localpool.dev/uncommitted";
/// On PoolMoves: keeps the object until the move is finished or cancelled.
pub const MOVE_FINALIZER: &str = "localpool.dev/move";
/// On claims: keeps one while a clone is being filled from it.
pub const CLONE_FINALIZER: &str = "localpool.dev/clone-source";
/// The VolumeSnapshotClass that the controller makes.
pub const SNAPSHOT_CLASS: &str = "localpool";
/// Label on the VolumeMoves that localpool creates: `evacuate` or `stranded`.
pub const MOVE_FOR: &str = "localpool.dev/move-for";
/// Annotation on claims: when a move was last begun because the claim was stranded.
pub const MOVED_AT: &str = "localpool.dev/moved-at";

/// Annotation on PVs: the provisioner that made the directory, before it was adopted.
pub const ADOPTED_FROM: &str = "localpool.dev/adopted-from";

/// Annotation on a PV that is being released, or on a PoolVolume that is being adopted or restored:
/// the object that the plugin has yet to create, as JSON.
pub const REPLACEMENT: &str = "localpool.dev/replacement";
/// Annotation on a PV that `restore --replace` takes from its claim, as `COPY/UID`: the copy that
/// the claim gets, and the claim's UID.
pub const REPLACED_BY: &str = "localpool.dev/replaced-by";
/// Annotation on the PV of a claim that has [`RELEASE_AFTER`]: when its node was first seen to be
/// deleted or out of service.
pub const NODE_LOST_AT: &str = "localpool.dev/node-lost-at";
/// Annotation on a PV that the controller is releasing: the UID of the replica's owner.
pub const RELEASING: &str = "localpool.dev/releasing";
/// Annotation on a pool's StorageClass: its mount options come from the pool's spec.
pub const MOUNT_OPTIONS_FROM_POOL: &str = "localpool.dev/mount-options-from-pool";
/// Annotation that the plugin keeps changing on a claim until Kubernetes has bound it.
pub const NUDGE: &str = "localpool.dev/nudge";
/// The variable in the agent's container that names kubelet's directory.
pub const KUBELET_DIR_VARIABLE: &str = "KUBELET_DIR";
/// The agent's exit code if kubelet does not use that directory.
pub const EXIT_WRONG_KUBELET_DIR: u8 = 78;
/// The agent's exit code if its mounts in that directory would not reach the node.
pub const EXIT_UNSHARED_KUBELET_DIR: u8 = 79;
/// The controller's Lease. Its [`VERSION`] annotation is the leader's release.
pub const LEASE: &str = "localpool-controller";

/// Kubernetes' annotation for the node that the scheduler chose for a claim.
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Kubernetes' annotation for the provisioner that owns a PV.
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// Kubernetes' annotation for the default class.
pub const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// Sixteen hexadecimal digits that stand for `text` in a name.
pub fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

/// `name` if it has at most `limit` bytes, else its start and its [`digest`].
pub fn shortened(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let start = &name[..name.floor_char_boundary(limit.saturating_sub(17))];
    format!("{}-{}", start.trim_end_matches(['.', '-']), digest(name))
}
