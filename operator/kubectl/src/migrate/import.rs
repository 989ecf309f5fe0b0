//! `import`: reads local-path's configuration from a file or the cluster, and prints ours.

use std::{fs::File, io::Read, path::Path};

use k8s_openapi::api::{core::v1::ConfigMap, storage::v1::StorageClass};
use kube::api::ListParams;
use serde_json::{Value, json};

use super::{
    overbooked::overbooked,
    source::{SIZE_LIMIT, Source, is_local_path},
    translate::{Translation, translate},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    output::{Format, View, note, say, yaml},
};

pub fn import_file(file: &Path, provisioner: Option<&str>, view: View) -> Result {
    let name = file.display().to_string();
    let mut bytes = Vec::new();
    let read = match name.as_str() {
        "-" => std::io::stdin().take(SIZE_LIMIT + 1).read_to_end(&mut bytes),
        _ => File::open(file).and_then(|file| file.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)),
    };
    read.map_err(|error| Error::Io(name.clone(), error))?;
    let source =
        Source::from_bytes(&bytes, provisioner).map_err(|error| Error::Source(name, error))?;
    print(translate(&source), view)?;
    note("note: to check today's claims against the disks, run import without -f");
    Ok(())
}

pub fn import_cluster(cluster: &Cluster, provisioner: Option<&str>, view: View) -> Result {
    let mut maps = cluster.list::<ConfigMap>(ListParams::default())?;
    let chosen = cluster.chosen_namespace.as_ref();
    maps.retain(|map| chosen.is_none() || map.metadata.namespace.as_ref() == chosen);
    let maps: Vec<Value> = maps.into_iter().map(|map| json!({ "data": map.data })).collect();
    let source = Source::from_objects(&maps.iter().collect::<Vec<_>>());
    let mut source = source.map_err(|error| Error::Source("the cluster".into(), error))?;
    source.classes = cluster.list::<StorageClass>(ListParams::default())?;
    source.classes.retain(|class| is_local_path(class, provisioner));
    let mut translation = translate(&source);
    if source.classes.is_empty() {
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
        return Err(Error::Refused("nothing can be carried over".into()));
    }
    if view.output == Some(Format::Json) {
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": translation.resources });
        return say(serde_json::to_string_pretty(&list)?);
    }
    let documents: Result<Vec<String>> = translation.resources.iter().map(yaml).collect();
    say(documents?.join("---\n"))
}
