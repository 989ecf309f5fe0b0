//! What a history has reached. A check proves nothing about a case that no history gets to.

use localpool_api::Reason;
use localpool_plan::model::{Kind, Stage};

use super::{executor::Sender, plugin::Verb};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Event(Reason),
    Stage(Stage),
    /// A claim had this reason at rest, and the oracle found it true.
    ReasonAtRest(Reason),
    /// The label at rest depended on facts that the controller had published.
    FactsRecalled,
    EvictionRefused,
    EtcdRestored,
    LateWriteApplied(Sender),
    LateWriteRefused(Sender),
    ClaimRaisedForStatefulSet,
    StatefulSetRecreatedClaim,
    PvBoundByName,
    LostClaimBoundAgain,
    ClaimCameBack,
    BarePodCameBack,
    Finished(Verb),
    /// The command was interrupted after a write, and a later run finished its work.
    Resumed(Verb),
    PodReadRestoredData,
    PodReadAdoptedData,
    /// Through a PV of this type.
    PodReadMovedData(String),
    /// A pod has started on data from this kind of source.
    PodReadCopiedData(Kind),
    RolledBack,
    AgentKilledInPause,
    SnapshotFailed,
    SnapshotErased,
    SnapshotRetained,
    SnapshotMoved,
    MoveStage(String),
    Cancelled {
        then: String,
        while_switching: bool,
    },
    /// A move that was committed has given a volume another one of these.
    Changed(&'static str),
    /// With its purpose.
    MoveDone(String),
    /// A VolumeMove had this reason at rest, and the oracle found it true.
    MoveWaitsAtRest(Reason),
}
