//! Decides whether the teardown script keeps data, and warns wherever Delete is only assumed.

use kube::ResourceExt;

use super::{
    script::{self, Action},
    source::{Source, retains},
};

/// Whether every class must become Retain, whatever its own policy.
pub fn teardown_keeps_data(source: &Source, warnings: &mut Vec<String>) -> bool {
    let deleting: Vec<String> =
        source.classes.own.iter().filter(|it| !retains(it)).map(ResourceExt::name_any).collect();
    if let Some(doubt) = source.teardown_scripts.iter().find_map(|script| doubt(script)) {
        warnings.extend(deleting.iter().map(|class| {
            format!(
                "the teardown script {doubt}, so it may keep data, and class {class} gets reclaimPolicy: Retain; localpool runs no script, so set the class's PVs to Retain before you adopt them"
            )
        }));
        return !deleting.is_empty();
    }
    for class in &deleting {
        if source.classes.unknown_policy.contains(class) {
            warnings.push(format!(
                "the input does not show the reclaimPolicy of class {class}, so it gets the default, Delete, which erases a deleted claim's data; if the class keeps data today, set reclaimPolicy: Retain in the output"
            ));
        } else if source.teardown_scripts.is_empty() {
            warnings.push(format!(
                "the input has no teardown script, so class {class} stays Delete, which erases a deleted claim's data; if the script in use keeps data, set reclaimPolicy: Retain in the output"
            ));
        }
    }
    false
}

/// Why the script may keep data. `None` if it erases the directory and does nothing else.
fn doubt(script: &str) -> Option<String> {
    let steps = script::steps(script);
    match steps.iter().find(|step| step.action != Action::Erase) {
        Some(step) => Some(format!("runs `{}`", step.text)),
        None if steps.is_empty() => Some("erases nothing".into()),
        None => None,
    }
}
