//! Kubernetes' label and node selectors.

use k8s_openapi::{
    api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use crate::model::{Class, Node, StringMap};

pub fn matches_labels(selector: &LabelSelector, labels: &StringMap) -> bool {
    selector
        .match_labels
        .iter()
        .flatten()
        .all(|(key, value)| labels.get(key) == Some(value.as_str()))
        && selector
            .match_expressions
            .iter()
            .flatten()
            .all(|term| holds(&term.operator, term.values.as_deref(), labels.get(&term.key)))
}

pub fn matches_node(selector: &NodeSelector, node: &Node) -> bool {
    let met = |term: &NodeSelectorRequirement, value| {
        holds(&term.operator, term.values.as_deref(), value)
    };
    selector.node_selector_terms.iter().any(|term: &NodeSelectorTerm| {
        let labels = term.match_expressions.as_deref().unwrap_or_default();
        let fields = term.match_fields.as_deref().unwrap_or_default();
        labels.len() + fields.len() > 0
            && labels.iter().all(|term| met(term, node.labels.get(&term.key)))
            && fields.iter().all(|term| met(term, Some(node.name.as_str())))
    })
}

/// Whether a label with this value, or a missing one, meets one requirement of a selector.
fn holds(operator: &str, values: Option<&[String]>, value: Option<&str>) -> bool {
    let values = values.unwrap_or_default();
    let listed = value.is_some_and(|value| values.iter().any(|listed| listed == value));
    let numbers = || Some((value?.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match operator {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

/// Whether the class's `allowedTopologies` include the node.
pub fn within_topologies(class: &Class, node: &Node) -> bool {
    let terms = class.object.allowed_topologies.as_deref().unwrap_or_default();
    terms.is_empty()
        || terms.iter().any(|term| {
            term.match_label_expressions
                .iter()
                .flatten()
                .all(|label| holds("In", Some(&label.values), node.labels.get(&label.key)))
        })
}
