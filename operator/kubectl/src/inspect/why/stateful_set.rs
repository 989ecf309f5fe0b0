//! What `why` says of a StatefulSet: each of its pods, and each of its claims that has none.

use k8s_openapi::api::apps::v1 as apps;
use localpool_plan::model::{Owner, StatefulSet};
use serde::Serialize;

use super::{Answer, events, settled};
use crate::{cluster::Cluster, error::Result, inspect::access::Readable, output::View};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SetAnswer {
    stateful_set: String,
    /// Its latest Warning event, as when a pod or a claim could not be created.
    warning: Option<String>,
    replicas: Vec<Answer>,
}

pub fn why(cluster: &Cluster, object: &apps::StatefulSet, view: View) -> Result {
    let set = StatefulSet::from(object.clone());
    let wanted = object.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    let ready = object.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
    let is_labelled = |replicas: &Vec<Answer>| replicas.iter().all(Answer::is_labelled);
    let answer = SetAnswer {
        stateful_set: format!("StatefulSet {} has {ready} of {wanted} pods Ready", set.meta.key),
        warning: events::warnings(cluster, &set.meta).pop().map(|it| it.to_string()),
        replicas: settled(cluster, is_labelled, |readable| replicas(cluster, readable, &set))?,
    };
    view.show(&answer, |answer| {
        let warning: String = answer.warning.iter().map(|it| format!("  {it}\n")).collect();
        let replicas: String =
            answer.replicas.iter().map(|it| format!("\n{}", it.render(view.is_wide()))).collect();
        format!("{}\n{warning}{replicas}", answer.stateful_set)
    })
}

fn replicas(cluster: &Cluster, readable: &Readable, set: &StatefulSet) -> Result<Vec<Answer>> {
    let (world, key) = (&readable.world, &set.meta.key);
    let owner = Owner::Controller(set.meta.uid.clone());
    let mut pods: Vec<_> = world.pods_in(&key.namespace).filter(|pod| pod.owner == owner).collect();
    // By ordinal.
    pods.sort_by_key(|pod| pod.meta.name().len());
    let claims = set.templates.keys().flat_map(|template| {
        let prefix = format!("{template}-{}-", key.name);
        let claims = world.claims_from(key.sibling(&prefix));
        claims.filter(move |claim| claim.meta.name()[prefix.len()..].parse::<u32>().is_ok())
    });
    let unused = claims
        .filter(|claim| pods.iter().all(|pod| pod.claim_keys().all(|it| it != claim.meta.key)));
    let of_pods = pods.iter().map(|pod| Answer::for_pod(cluster, readable, pod));
    of_pods
        .chain(
            unused.map(|claim| Answer::new(cluster, readable, None, vec![claim.meta.key.clone()])),
        )
        .collect()
}
