//! The part of `status` that lists data without a PV.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use localpool_api::{Bytes, CopyPlace, Stray, StrayKind};
use localpool_plan::model::PoolNode;
use serde::Serialize;

use crate::output::{or_dash, table};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StrayRow {
    name: String,
    kind: StrayKind,
    claim: String,
    size: Bytes,
    node: String,
    path: String,
    location: String,
    expires: Option<Time>,
    superseded_by: Option<CopyPlace>,
}

impl StrayRow {
    pub fn new(pool_node: &PoolNode, stray: &Stray) -> Self {
        Self {
            name: stray.name.clone(),
            kind: stray.kind,
            claim: format!("{}/{}", stray.volume.claim.namespace, stray.volume.claim.name),
            size: stray.volume.size,
            node: pool_node.meta.name().into(),
            path: stray.volume.path.clone(),
            location: stray.volume.location(),
            expires: stray.expires.clone(),
            superseded_by: stray.superseded_by.clone(),
        }
    }

    fn cells(&self) -> Vec<String> {
        let mut cells = vec![
            self.name.clone(),
            format!("{:?}", self.kind),
            self.claim.clone(),
            self.size.to_string(),
            self.node.clone(),
            self.path.clone(),
            or_dash(self.expires.as_ref().map(|at| at.0)),
        ];
        cells.extend(
            self.superseded_by.iter().map(|to| {
                or_dash((!to.name.is_empty()).then(|| format!("{}:{}", to.node, to.path)))
            }),
        );
        cells.push(self.location.clone());
        cells
    }
}

/// One section for what moves have left behind, and one for the rest.
pub fn render(rows: &[StrayRow], wide: bool) -> Vec<String> {
    let (moved, others): (Vec<_>, Vec<_>) = rows.iter().partition(|it| it.superseded_by.is_some());
    let sections = [
        (others, "Data without a PV, to restore or purge", "EXPIRES", 7),
        (
            moved,
            "Old copies of moved volumes, as they were before the move or rollback",
            "EXPIRES MOVED-TO",
            8,
        ),
    ];
    let sections = sections.into_iter().filter(|(rows, ..)| !rows.is_empty());
    let render = |(rows, title, last, columns): (Vec<&StrayRow>, &str, &str, usize)| {
        let header = format!("NAME KIND CLAIM SIZE NODE PATH {last} LOCATION");
        let rows = rows.into_iter().map(StrayRow::cells);
        format!("{title}:\n{}", table(&header, columns + usize::from(wide), rows))
    };
    sections.map(render).collect()
}
