//! `import`: reads local-path's configuration from a file or the cluster, and prints ours.

use std::{fs::File, path::Path};

use k8s_openapi::api::{
    core::v1::{ConfigMap, Node},
    storage::v1::StorageClass,
};
use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::{
    overbooked::overbooked,
    source::{Source, read_limited},
    translate::{Translation, translate},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    output::{Format, View, note, say, yaml},
};

pub fn import_file(
    file: &Path,
    provisioner: Option<&str>,
    node: Option<&str>,
    view: View,
) -> Result {
    let name = file.display().to_string();
    let (bytes, directory) = match name.as_str() {
        "-" => (read_limited(std::io::stdin()), None),
        _ => (File::open(file).and_then(read_limited), file.parent()),
    };
    let bytes = bytes.map_err(|error| Error::Io(name.clone(), error))?;
    let source = Source::from_bytes(&bytes, directory, provisioner)
        .map_err(|error| Error::Source(name, error))?;
    print(translate(&source, node), view)?;
    note("note: to check today's claims against the disks, run import without -f");
    Ok(())
}

pub fn import_cluster(
    cluster: &Cluster,
    provisioner: Option<&str>,
    node: Option<String>,
    view: View,
) -> Result {
    let (selection, place) = match &cluster.chosen_namespace {
        Some(namespace) => (
            ListParams::default().fields(&format!("metadata.namespace={namespace}")),
            format!("namespace {namespace}"),
        ),
        None => (ListParams::default(), "the cluster".into()),
    };
    let maps = cluster.list::<ConfigMap>(selection)?;
    let classes = cluster.list::<StorageClass>(ListParams::default())?;
    let objects = maps.iter().map(|map| json!(map)).chain(classes.iter().map(|class| json!(class)));
    let mut source = Source::from_objects(objects.collect(), provisioner)
        .map_err(|error| Error::Source(place, error))?;
    // A cluster has classes of other drivers as a matter of course.
    source.classes.foreign.clear();
    let nodes = cluster.list::<Node>(ListParams::default())?;
    let only = nodes.first().filter(|_| nodes.len() == 1).map(ResourceExt::name_any);
    if let Some(name) = node.as_ref().filter(|name| nodes.iter().all(|it| it.name_any() != **name))
    {
        return Err(Error::NotFound(format!("node {name}")));
    }
    let mut translation = translate(&source, node.or(only).as_deref());
    if source.classes.own.iter().all(|class| class.provisioner.is_empty()) {
        translation.warnings.push(
            "no class has local-path's provisioner; if it has another name, pass --provisioner"
                .into(),
        );
    }
    translation.warnings.extend(overbooked(cluster, &source)?);
    print(translation, view)
}

fn print(translation: Translation, view: View) -> Result {
    translation.warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
    if translation.resources.is_empty() {
        return Err(Error::Refused("nothing can be carried over to localpool".into()));
    }
    if view.output == Some(Format::Json) {
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": translation.resources });
        return say(serde_json::to_string_pretty(&list)?);
    }
    let documents: Result<Vec<String>> = translation.resources.iter().map(yaml).collect();
    say(documents?.join("---\n"))
}
