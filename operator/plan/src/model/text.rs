//! Parts that many messages have.

use localpool_api::{MovedCopy, NodeName, VolumeType};

use super::object::Key;

/// The first few items and a count of the rest, for a message.
pub fn first_few(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(4).collect::<Vec<_>>().join("; ");
    match items.count() {
        0 => shown,
        rest => format!("{shown}; and {rest} more"),
    }
}

const ADVICE: &str = "change the quota or policy that refuses it: ";

/// The end of a message about a refusal: the fix, and the refusal itself.
pub fn admission_advice(refusal: &str) -> String {
    format!("{ADVICE}{refusal}")
}

/// The message without the refusal that it quotes, whose numbers may differ each time.
pub(super) fn without_refusal(message: &str) -> &str {
    message.split_once(ADVICE).map_or(message, |(ours, _)| ours)
}

/// The end of a message about a damaged file: the command that mends it.
pub fn mend_advice(node: &NodeName, path: &str) -> String {
    format!("`kubectl localpool mend {node}:{path}` writes it anew and changes no data")
}

/// The command that takes a claim's volume to another node, in backticks.
pub fn move_command(Key { namespace, name }: &Key) -> String {
    format!("`kubectl localpool move pvc/{name} -n {namespace}`")
}

/// The command that gives a claim's volume another type, in backticks.
pub fn convert_command(Key { namespace, name }: &Key, to: VolumeType) -> String {
    format!("`kubectl localpool move pvc/{name} -n {namespace} --volume-type {to}`")
}

/// Why a claim cannot have a VolumeSnapshot, and the command that changes that.
pub fn csi_advice(claim: &Key, kind: VolumeType) -> String {
    format!(
        "claim {claim} has a {kind} volume, and Kubernetes takes snapshots of csi volumes only; {} \
         converts it, and a clone needs no conversion",
        convert_command(claim, VolumeType::Csi)
    )
}

/// The end of a message about a move whose source is lost.
pub fn salvage_advice(target: &MovedCopy) -> String {
    format!(
        "first copy out what you can use of {}:{}/.localpool/volumes/{}.part, an incomplete copy that is erased when the move is cancelled",
        target.node, target.volume.path, target.name
    )
}
