//! What is known: views of the watched objects, the [`World`] that indexes them, and the [`Stage`]
//! of each copy of a volume.

mod lifecycle;
mod names;
mod object;
mod origin;
mod paths;
mod text;
mod time;
mod view;
mod world;

pub use self::{
    lifecycle::Stage,
    names::{CopyName, VolumeName},
    object::{Key, Kind, Meta, Target, foreign_finalizer},
    origin::{Origin, origin},
    paths::{FILE_NAME_LIMIT, overlap},
    text::{
        admission_advice, convert_command, csi_advice, first_few, mend_advice, move_command,
        salvage_advice,
    },
    time::{Clock, Timestamp, after},
    view::{
        agent_pod::{AgentTrouble, Symptom},
        capacity::Capacity,
        claim::{Binding, Claim, Restart, Source},
        class::Class,
        copy::{StalledGrowth, VolumeCopy},
        custom::{Config, CustomResource, Pool, PoolNode},
        moves::{Move, PoolMove, Purpose},
        node::Node,
        object::Object,
        pod::{Owner, Pin, Pod, ProbeAllowance, Resources},
        pv::{ActiveCopy, Pv, PvPhase, Uncommitted, read_pv},
        snapshot::{Content, Snapshot, SnapshotClass},
        snapshot_api,
        string_map::StringMap,
        workload::{Budget, StatefulSet},
    },
    world::{
        memory::{
            AdmissionRequest, AgentRefusal, Denial, Event, LastVerdict, LoweredCapacity, Memo,
        },
        published::PublishedFacts,
        tables::{Install, World},
        work::{Wakes, Work},
    },
};
pub(crate) use self::{
    paths::normal_path,
    view::{
        annotations::{is_claim_setting, is_our_key},
        claim::resembles_type_key,
    },
    world::remember::is_same_warning,
};
