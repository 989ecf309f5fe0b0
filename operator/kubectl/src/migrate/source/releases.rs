//! Helm releases as objects: Flux's HelmRelease, Argo CD's Application and k3s' HelmChart.

use serde_json::{Value, json};

use super::{
    chart,
    error::{Result, SourceError},
    fields::{is_set, list, text},
    kustomize,
    manifest::{CONFIG_MAP, Manifest, Object},
    values,
};

pub const KINDS: [&str; 4] = ["HelmRelease", "Application", "HelmChart", "HelmChartConfig"];

/// One installation of a chart, which may be any chart.
struct Release<'a> {
    /// The part of the object that says which chart it is.
    chart: String,
    values: Value,
    /// Where it has further values that are not in the input.
    unseen: Vec<String>,
    post_renderers: &'a [Value],
}

/// Adds what the releases of local-path-provisioner install. Other charts' are left alone.
pub fn render(manifest: &mut Manifest) -> Result<()> {
    let objects = manifest.objects.clone();
    for object in &objects {
        for release in releases_of(object, &objects)? {
            let is_named = values::names_local_path(&release.chart);
            let own_values = match values::find(&release.values)? {
                Some(found) => found,
                None if is_named => &release.values,
                None => continue,
            };
            let what = format!("{} {}", object.kind(), object.name());
            if let Some(unseen) = release.unseen.first() {
                return Err(SourceError::Unreadable(format!("{unseen} of {what}")));
            }
            if objects.iter().filter(|other| is_same_release(object, other)).count() > 1 {
                return Err(SourceError::Twice(what));
            }
            let mut rendered = Manifest::default();
            chart::render(own_values, &mut rendered)?;
            for renderer in release.post_renderers {
                kustomize::apply_patches(&renderer["kustomize"], None, &mut rendered.objects)?;
            }
            manifest.objects.extend(rendered.objects);
            manifest.warnings.extend(rendered.warnings);
        }
    }
    Ok(())
}

/// A namesake is an overlay, whose values may overrule these. Flux has a HelmChart of its own.
fn is_same_release(release: &Object, other: &Object) -> bool {
    let is_overlay =
        other.is(release.kind()) || other.is("HelmChartConfig") || release.is("HelmChartConfig");
    is_overlay && KINDS.contains(&other.kind()) && other.name() == release.name()
}

fn releases_of<'a>(object: &'a Object, all: &[Object]) -> Result<Vec<Release<'a>>> {
    let spec = &object.value["spec"];
    match object.kind() {
        "HelmRelease" => Ok(vec![flux(object, all)?]),
        "Application" => {
            let sources = list(&spec["sources"], "spec.sources")?.iter().chain([&spec["source"]]);
            let charts = sources.filter(|it| is_set(&it["chart"]) || it["helm"].is_object());
            charts.map(argo_cd).collect()
        }
        "HelmChart" | "HelmChartConfig" => Ok(vec![k3s(object)?]),
        _ => Ok(Vec::new()),
    }
}

/// Flux merges `valuesFrom` in order, and `values` over that.
fn flux<'a>(object: &'a Object, all: &[Object]) -> Result<Release<'a>> {
    let spec = &object.value["spec"];
    let chart = &spec["chart"]["spec"];
    let chart_name = chart["chart"].as_str().or(spec["chartRef"]["name"].as_str());
    let mut release = Release {
        chart: chart_name.unwrap_or(object.name()).into(),
        values: json!({}),
        unseen: Vec::new(),
        post_renderers: list(&spec["postRenderers"], "spec.postRenderers")?,
    };
    for key in ["valuesFile", "valuesFiles"].into_iter().filter(|key| is_set(&chart[key])) {
        release.unseen.push(format!("{key} {}", chart[key]));
    }
    for reference in list(&spec["valuesFrom"], "spec.valuesFrom")? {
        let kind = reference["kind"].as_str().unwrap_or_default();
        let name = reference["name"].as_str().unwrap_or_default();
        let what = format!("{kind} {name} in valuesFrom");
        let key = reference["valuesKey"].as_str().unwrap_or("values.yaml");
        let maps: Vec<&Object> = (all.iter())
            .filter(|it| it.is(CONFIG_MAP) && it.name() == name && it.may_share_namespace(object))
            .collect();
        // Flux's versions differ on whether a targetPath overrules `values`.
        let is_plain = kind == CONFIG_MAP && !is_set(&reference["targetPath"]);
        let layer = match maps.as_slice() {
            [map] if is_plain => map.value["data"][key].as_str(),
            _ => None,
        };
        match layer {
            Some(layer) => values::merge_text(&mut release.values, layer, &what)?,
            None => release.unseen.push(what),
        }
    }
    values::merge(&mut release.values, &spec["values"], "spec.values")?;
    Ok(release)
}

/// Argo CD sets `parameters` over `valuesObject` or `values`.
fn argo_cd(source: &Value) -> Result<Release<'_>> {
    let helm = &source["helm"];
    let chart = match source["chart"].as_str() {
        Some(chart) => chart.into(),
        None => format!("{} {}", source["repoURL"], source["path"]),
    };
    let mut release = Release { chart, values: json!({}), unseen: Vec::new(), post_renderers: &[] };
    for key in ["valueFiles", "fileParameters"].into_iter().filter(|key| is_set(&helm[key])) {
        release.unseen.push(format!("{key} {}", helm[key]));
    }
    if is_set(&helm["values"]) && is_set(&helm["valuesObject"]) {
        release.unseen.push("the mix of helm.values and helm.valuesObject".into());
    }
    if let Some(layer) = text(&helm["values"], "helm.values")? {
        values::merge_text(&mut release.values, layer, "helm.values")?;
    }
    values::merge(&mut release.values, &helm["valuesObject"], "helm.valuesObject")?;
    for parameter in list(&helm["parameters"], "helm.parameters")? {
        let name = parameter["name"].as_str().unwrap_or_default();
        values::set(&mut release.values, name, &parameter["value"])?;
    }
    Ok(release)
}

/// k3s applies `set` over `values`, and that over `valuesContent`.
fn k3s(object: &Object) -> Result<Release<'_>> {
    let spec = &object.value["spec"];
    let chart = spec["chart"].as_str().unwrap_or(object.name()).into();
    let mut release = Release { chart, values: json!({}), unseen: Vec::new(), post_renderers: &[] };
    for key in ["valuesSecrets", "valuesFiles"].into_iter().filter(|key| is_set(&spec[key])) {
        release.unseen.push(key.into());
    }
    if let Some(layer) = text(&spec["valuesContent"], "spec.valuesContent")? {
        values::merge_text(&mut release.values, layer, "spec.valuesContent")?;
    }
    values::merge(&mut release.values, &spec["values"], "spec.values")?;
    for (name, value) in spec["set"].as_object().into_iter().flatten() {
        values::set(&mut release.values, name, value)?;
    }
    Ok(release)
}
