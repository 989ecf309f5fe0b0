//! `why`: what is wrong with a pod, a claim or a StatefulSet, in the controller's own words.

mod claim;
mod events;
mod pod;
mod stateful_set;

use std::{
    fmt::Write,
    time::{Duration, Instant},
};

use localpool_api::{ClaimState, NodeName, Reason};
use localpool_plan::{
    model::{Key, Pod, Timestamp},
    rules::claim::node_verdicts::node_verdicts,
};
use serde::Serialize;

use self::claim::ClaimAnswer;
use super::access::Readable;
use crate::{
    cli::claim_name,
    cluster::Cluster,
    error::{Error, Result},
    output::{View, coloured},
};

const NODES_SHOWN: usize = 20;
/// The controller labels a passing state only once that has held for two seconds.
const LABEL_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    pod: Option<String>,
    /// Its latest Warning event, while it is not Ready.
    pod_warning: Option<String>,
    claims: Vec<ClaimAnswer>,
    /// Given while a node has yet to be found.
    nodes: Vec<NodeAnswer>,
}

#[derive(Serialize)]
struct NodeAnswer {
    node: NodeName,
    /// Unset if the node would do.
    reason: Option<Reason>,
    message: String,
}

pub fn why(cluster: &Cluster, subject: &str, view: View) -> Result {
    let (kind, name) = subject.split_once('/').unwrap_or_default();
    let key = Key::new(cluster.namespace(), name);
    let missing = || Error::NotFound(format!("{subject} in namespace {}", cluster.namespace()));
    let answer = match kind.to_ascii_lowercase().trim_end_matches(".apps") {
        _ if claim_name(subject).is_some() => settled(cluster, Answer::is_labelled, |readable| {
            let world = &readable.world;
            let claim = world.claim(&key).ok_or_else(missing)?;
            let pod = world.pods_of(claim).into_iter().min_by_key(|pod| pod.ready);
            Answer::new(
                cluster,
                readable,
                pod.or_else(|| world.pods_naming(&key).next()),
                vec![key.clone()],
            )
        })?,
        "pod" | "pods" | "po" => settled(cluster, Answer::is_labelled, |readable| {
            Answer::for_pod(cluster, readable, readable.world.pod(&key).ok_or_else(missing)?)
        })?,
        "sts" | "statefulset" | "statefulsets" => {
            let set = cluster.get(&key)?.ok_or_else(missing)?;
            return stateful_set::why(cluster, &set, view);
        }
        _ => {
            return Err(Error::Refused(format!(
                "write pod/NAME, pvc/NAME or sts/NAME, not {subject}"
            )));
        }
    };
    view.show(&answer, |answer| answer.render(view.is_wide()))
}

/// Asks again for a moment while the answer is ahead of the labels, so that the two agree.
fn settled<T>(
    cluster: &Cluster,
    is_labelled: fn(&T) -> bool,
    ask: impl Fn(&Readable) -> Result<T>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        let answer = ask(&Readable::read(cluster)?)?;
        if is_labelled(&answer) || began.elapsed() >= LABEL_PATIENCE {
            return Ok(answer);
        }
        std::thread::sleep(LABEL_PATIENCE / 6);
    }
}

impl Answer {
    fn for_pod(cluster: &Cluster, readable: &Readable, pod: &Pod) -> Result<Self> {
        Self::new(cluster, readable, Some(pod), pod.claim_keys().collect())
    }

    fn new(
        cluster: &Cluster,
        readable: &Readable,
        pod: Option<&Pod>,
        keys: Vec<Key>,
    ) -> Result<Self> {
        let world = &readable.world;
        let claims: Vec<_> =
            keys.iter().map(|key| ClaimAnswer::new(cluster, readable, key)).collect();
        let seeking = claims
            .iter()
            .any(|it| matches!(it.state, Some(ClaimState::Pending | ClaimState::Stranded)));
        let waiting = pod.filter(|pod| !pod.finished);
        let verdicts = seeking.then(|| node_verdicts(world, waiting, &keys, Timestamp::now()));
        let nodes = verdicts.into_iter().flatten().map(|(node, obstacle)| NodeAnswer {
            node,
            reason: obstacle.as_ref().map(|cause| cause.reason),
            message: obstacle.map_or("would do".into(), |cause| cause.message),
        });
        let unready = pod.filter(|pod| !pod.ready && pod.node.is_some());
        Ok(Self {
            pod: pod.map(|pod| pod::describe(cluster, world, &pod.meta.key)).transpose()?,
            pod_warning: unready
                .and_then(|pod| events::warnings(cluster, &pod.meta).pop())
                .map(|it| it.to_string()),
            claims,
            nodes: nodes.collect(),
        })
    }

    fn is_labelled(&self) -> bool {
        self.claims.iter().all(|claim| claim.outdated_label.is_none())
    }

    fn render(&self, wide: bool) -> String {
        let mut text: String = self.pod.iter().map(|pod| format!("{pod}\n")).collect();
        text.extend(self.pod_warning.iter().map(|warning| format!("  {warning}\n")));
        text.extend(self.claims.iter().map(ClaimAnswer::render));
        let is_backing_off = self.pod.as_ref().is_some_and(|pod| pod.contains("CrashLoopBackOff"));
        if is_backing_off && self.claims.iter().all(|it| it.state == Some(ClaimState::Healthy)) {
            text += "If you have just fixed a volume, the pod starts within 5 minutes. If not, read its log.\n";
        }
        if self.claims.is_empty() {
            text += "It has no claims.\n";
        }
        let shown = if wide { usize::MAX } else { NODES_SHOWN };
        // Writing to a String cannot fail.
        for (index, NodeAnswer { node, reason, message }) in
            self.nodes.iter().enumerate().take(shown)
        {
            let heading = if index == 0 { "Node by node:\n" } else { "" };
            let _ = writeln!(text, "{heading}  {} {message}", coloured(node, reason.is_some()));
        }
        if self.nodes.len() > shown {
            let _ = writeln!(text, "  and {} more; -o wide shows all", self.nodes.len() - shown);
        }
        text
    }
}
