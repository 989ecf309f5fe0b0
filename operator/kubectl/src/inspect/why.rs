//! `why`: what a pod or claim waits for, in the controller's own words.

use std::fmt::Write;

use localpool_api::{ClaimState, NodeName, Reason, names};
use localpool_plan::{
    model::{Claim, Key, Pod, Timestamp, World},
    rules::claim::{assess::explain, node_verdicts::node_verdicts},
};
use serde::Serialize;

use super::moves::{self, MoveRow};
use crate::{
    cli::claim_name,
    cluster::Cluster,
    error::{Error, Result},
    output::{View, coloured},
};

const NODES_SHOWN: usize = 20;

#[derive(Default, Serialize)]
struct Answer {
    pod: Option<String>,
    claims: Vec<ClaimAnswer>,
    /// Given while a node has yet to be found.
    nodes: Vec<NodeAnswer>,
}

#[derive(Serialize)]
struct ClaimAnswer {
    claim: String,
    /// Unset for a claim that localpool leaves alone.
    state: Option<ClaimState>,
    reason: Option<Reason>,
    message: String,
    /// Its unfinished move, or else its latest if that has failed.
    #[serde(rename = "move")]
    volume_move: Option<MoveRow>,
}

#[derive(Serialize)]
struct NodeAnswer {
    node: NodeName,
    /// Unset if the node would do.
    reason: Option<Reason>,
    message: String,
}

pub fn why(cluster: &Cluster, subject: &str, view: View) -> Result {
    let key = |name| Key::new(cluster.namespace(), name);
    let missing = || Error::NotFound(format!("{subject} in namespace {}", cluster.namespace()));
    let answer = match (claim_name(subject), subject.split_once('/')) {
        (Some(name), _) => {
            let world = cluster.snapshot()?;
            let claim = world.claim(&key(name)).ok_or_else(missing)?;
            answer(&world, world.pods_of(claim).first().copied(), [key(name)])
        }
        (_, Some(("pod" | "pods" | "po", name))) => {
            let world = cluster.snapshot()?;
            let pod = world.pod(&key(name)).ok_or_else(missing)?;
            answer(&world, Some(pod), pod.claim_keys())
        }
        _ => return Err(Error::Refused(format!("write pod/NAME or pvc/NAME, not {subject}"))),
    };
    view.show(&answer, |answer| render(answer, view.is_wide()))
}

fn answer(world: &World, pod: Option<&Pod>, claims: impl IntoIterator<Item = Key>) -> Answer {
    let keys: Vec<Key> = claims.into_iter().collect();
    let claims: Vec<ClaimAnswer> = keys.iter().map(|key| about_claim(world, key)).collect();
    let seeking = claims
        .iter()
        .any(|claim| matches!(claim.state, Some(ClaimState::Pending | ClaimState::Stranded)));
    let nodes = node_verdicts(world, pod, &keys, Timestamp::now()).into_iter().filter(|_| seeking);
    let nodes = nodes.map(|(node, obstacle)| NodeAnswer {
        node,
        reason: obstacle.as_ref().map(|cause| cause.reason),
        message: obstacle.map_or("would do".into(), |cause| cause.message),
    });
    Answer { pod: pod.map(about_pod), claims, nodes: nodes.collect() }
}

fn about_pod(pod: &Pod) -> String {
    let doing = match (&pod.node, &pod.unschedulable) {
        _ if pod.finished => "has finished".into(),
        (Some(node), _) if pod.started => format!("has started on {node}"),
        (Some(node), _) => format!("is on {node} and has not started; kubelet's events say more"),
        (None, Some(refusal)) => format!("has no node; the scheduler says: {refusal}"),
        (None, None) => "waits for the scheduler".into(),
    };
    format!("pod {} {doing}", pod.meta.key)
}

fn about_claim(world: &World, key: &Key) -> ClaimAnswer {
    let claim = world.claim(key);
    let verdict = claim.and_then(|claim| explain(world, claim, Timestamp::now()));
    ClaimAnswer {
        claim: key.to_string(),
        state: verdict.as_ref().map(|verdict| verdict.state),
        reason: verdict.as_ref().map(|verdict| verdict.cause.reason),
        message: verdict.map_or_else(|| left_alone(world, claim), |verdict| verdict.cause.message),
        volume_move: moves::unfinished_of(world, key).or_else(|| moves::failure_of(world, key)),
    }
}

fn left_alone(world: &World, claim: Option<&Claim>) -> String {
    let Some(claim) = claim else { return "does not exist; create it".into() };
    if claim.meta.terminating {
        let users = world.pods_naming(&claim.meta.key).filter(|pod| pod.node.is_some());
        let users: Vec<_> = users.map(|pod| pod.meta.name()).collect();
        return format!("is being deleted, and goes once these pods have: [{}]", users.join(", "));
    }
    match world.class(&claim.class) {
        Some(class) => format!(
            "belongs to the provisioner {}; to have its resizes watched, annotate it with {}=true",
            class.object.provisioner,
            names::UNSTICK_RESIZE
        ),
        None if claim.class.is_empty() => {
            "has no class; set its storageClassName to a pool, or give a pool defaultClass: true"
                .into()
        }
        None => format!(
            "names the class {}, which does not exist; apply a pool of that name",
            claim.class
        ),
    }
}

fn render(answer: &Answer, wide: bool) -> String {
    let mut text: String = answer.pod.iter().map(|pod| format!("{pod}\n")).collect();
    // Writing to a String cannot fail.
    for ClaimAnswer { claim, state, reason, message, volume_move } in &answer.claims {
        let _ = match state.zip(*reason) {
            Some((state, reason)) => {
                let (state, meaning) = (coloured(state, reason.is_fault()), reason.meaning());
                writeln!(
                    text,
                    "claim {claim} is {state} ({reason}). {}\n  {message}",
                    meaning.trim()
                )
            }
            None => writeln!(text, "claim {claim} {message}"),
        };
        text.extend(volume_move.iter().map(|it| format!("  {}\n", it.sentence())));
    }
    if answer.claims.is_empty() {
        text += "It has no claims.\n";
    }
    let shown = if wide { usize::MAX } else { NODES_SHOWN };
    for (index, node) in answer.nodes.iter().enumerate().take(shown) {
        let heading = if index == 0 { "Node by node:\n" } else { "" };
        let _ = writeln!(
            text,
            "{heading}  {} {}",
            coloured(&node.node, node.reason.is_some()),
            node.message
        );
    }
    if answer.nodes.len() > shown {
        let _ = writeln!(text, "  and {} more; -o wide shows all", answer.nodes.len() - shown);
    }
    text
}
