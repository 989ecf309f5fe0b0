//! What `why` says of one claim.

use localpool_api::{Cause, ClaimState, Reason, names};
use localpool_plan::{
    model::{Binding, Claim, Key, Timestamp},
    rules::claim::{terminating, warnings::warnings},
};
use serde::Serialize;

use super::events;
use crate::{
    cluster::Cluster,
    inspect::{
        access::Readable,
        moves::{self, MoveRow},
    },
    output::coloured,
};

/// The reasons that come as events only, beside whatever state a claim is in.
const BESIDE_THE_STATE: [Reason; 11] = [
    Reason::EarlierData,
    Reason::FsGroupIgnored,
    Reason::VolumeTypeMismatch,
    Reason::InvalidAnnotation,
    Reason::GrowthLimitReached,
    Reason::NoRoomToGrow,
    Reason::GrowthNotAllowed,
    Reason::UsageUnknown,
    Reason::ReleasePending,
    Reason::NotReleased,
    Reason::SharedOnOneNode,
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimAnswer {
    claim: String,
    /// Unset for a claim that localpool leaves alone.
    pub state: Option<ClaimState>,
    reason: Option<Reason>,
    message: String,
    /// What its label and annotation say, if the controller has yet to write the above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outdated_label: Option<String>,
    warnings: Vec<Cause>,
    /// Its unfinished move, or else its latest if that has failed.
    #[serde(rename = "move")]
    volume_move: Option<MoveRow>,
}

impl ClaimAnswer {
    pub fn new(cluster: &Cluster, readable: &Readable, key: &Key) -> Self {
        let world = &readable.world;
        let claim = world.claim(key);
        let verdict = claim.and_then(|claim| readable.verdict(claim));
        let (found, label) =
            (verdict.as_ref().map(|it| (it.state, it.cause.reason)), claim.and_then(Claim::mark));
        let outdated_label = (found.is_some() && found != label).then(|| {
            label.map_or("nothing".into(), |(state, reason)| format!("{state} ({reason})"))
        });
        Self {
            claim: key.to_string(),
            state: found.map(|(state, _)| state),
            reason: found.map(|(_, reason)| reason),
            message: verdict
                .map_or_else(|| left_alone(readable, claim), |verdict| verdict.cause.message),
            outdated_label,
            warnings: claim.map(|claim| warnings_of(cluster, readable, claim)).unwrap_or_default(),
            volume_move: moves::unfinished_of(world, key).or_else(|| moves::failure_of(world, key)),
        }
    }

    pub fn render(&self) -> String {
        let Self { claim, message, .. } = self;
        let mut lines = vec![match self.state.zip(self.reason) {
            Some((state, reason)) => {
                let (state, meaning) =
                    (coloured(state, reason.is_fault()), reason.meaning().trim());
                format!("claim {claim} is {state} ({reason}). {meaning}\n  {message}")
            }
            None => format!("claim {claim} {message}"),
        }];
        lines.extend(self.outdated_label.iter().map(|label| {
            format!(
                "  Its label still says {label}. If that lasts, run `kubectl localpool doctor`."
            )
        }));
        lines.extend(
            self.warnings.iter().map(|it| {
                format!("  {} ({}): {}", coloured("Warning", true), it.reason, it.message)
            }),
        );
        lines.extend(self.volume_move.iter().map(|it| format!("  {}", it.sentence())));
        lines.join("\n") + "\n"
    }
}

fn warnings_of(cluster: &Cluster, readable: &Readable, claim: &Claim) -> Vec<Cause> {
    if readable.is_whole_cluster() {
        return warnings(&readable.world, claim, Timestamp::now());
    }
    let all = events::warnings(cluster, &claim.meta);
    let latest = |reason: Reason| {
        let event = all.iter().rfind(|event| event.reason == reason.to_string())?;
        Some(Cause::new(reason, format!("{} ago: {}", event.age(), event.message)))
    };
    // A claim that has been restored in place keeps the event that advised it.
    let is_possible = |reason: &Reason| *reason != Reason::EarlierData || claim.has_own_volume();
    BESIDE_THE_STATE.into_iter().filter(is_possible).filter_map(latest).collect()
}

/// Why localpool gives the claim no state. It follows the claim's name.
fn left_alone(readable: &Readable, claim: Option<&Claim>) -> String {
    let world = &readable.world;
    let Some(claim) = claim else { return "does not exist; create it".into() };
    if claim.meta.terminating {
        return terminating::describe(world, claim);
    }
    let class = &claim.class;
    match world.class(class) {
        Some(class) => format!(
            "belongs to the provisioner {}; to have its resizes watched, annotate it with {}=true",
            class.object.provisioner,
            names::UNSTICK_RESIZE
        ),
        None if claim.binding == Binding::Bound => {
            format!("is bound to PV {}, and has no state from localpool", claim.volume_name())
        }
        None if claim.has_empty_class => {
            "has storageClassName: \"\", which turns provisioning off, so it waits for a \
             PV that somebody makes by hand. That field cannot be changed: create the \
             claim again with the name of a pool"
                .into()
        }
        None if class.is_empty() => {
            "has no class; set its storageClassName to a pool, or give a pool \
             defaultClass: true"
                .into()
        }
        None if readable.is_whole_cluster() => {
            format!("names the class {class}, which does not exist; apply a pool of that name")
        }
        None => format!(
            "has no state from localpool; ask an administrator whether its class {class} exists \
             and is one of localpool's"
        ),
    }
}
