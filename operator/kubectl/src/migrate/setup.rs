//! Turns the setup script into a pool's `directory` field.

use localpool_api::{DirectoryAccess, Mode};
use serde_json::{Value, json};

use super::{
    script::{self, Action},
    source::Source,
};

/// The field, if it differs from the default. A script is carried over whole or not at all,
/// since its mode without its owner could lock pods out.
pub fn directory(source: &Source, warnings: &mut Vec<String>) -> Option<Value> {
    if let Some(program) = &source.config.setup_command {
        warnings.push(format!(
            "setupCommand {program} is not carried over; if it sets an owner or a mode, set uid, gid and mode in the pool's directory field"
        ));
        return None;
    }
    let steps: Vec<_> = source.setup_scripts.iter().flat_map(|it| script::steps(it)).collect();
    let mut access = DirectoryAccess::default();
    if !steps.iter().all(|step| apply(&step.action, &mut access).is_some()) {
        let commands: Vec<&str> = steps.iter().map(|step| step.text.as_str()).collect();
        warnings.push(format!(
            "the setup script is not carried over, so new volumes belong to root with mode 0777; set uid, gid and mode in the pool's directory field to match what it runs: {}",
            commands.join("; ")
        ));
        return None;
    }
    let sets_mode =
        |action: &Action| matches!(action, Action::Create(Some(_)) | Action::SetMode(_));
    if !steps.is_empty() && !steps.iter().any(|step| sets_mode(&step.action)) {
        warnings.push(
            "the setup script sets no mode, and new volumes get 0777; for another, set mode in the pool's directory field".into(),
        );
    }
    (access != DirectoryAccess::default()).then(|| json!(access))
}

/// `None` if the field cannot express the action.
fn apply(action: &Action, access: &mut DirectoryAccess) -> Option<()> {
    match action {
        Action::Create(None) => {}
        Action::Create(Some(mode)) | Action::SetMode(mode) => access.mode = octal(mode)?,
        Action::SetOwner { user, group } => {
            if !user.is_empty() {
                access.uid = Some(id(user)?);
            }
            if !group.is_empty() {
                access.gid = Some(id(group)?);
            }
        }
        Action::Erase | Action::Unknown => return None,
    }
    Some(())
}

/// A mode that is given in full. A sign or a letter would change an earlier one.
fn octal(mode: &str) -> Option<Mode> {
    let bits = u32::from_str_radix(mode, 8).ok()?;
    (bits <= 0o7777 && !mode.starts_with('+')).then_some(Mode(bits))
}

/// Other names than root are looked up in the helper pod's image, which is not at hand.
fn id(name: &str) -> Option<u32> {
    match name {
        "root" => Some(0),
        number => number.parse::<i32>().ok()?.try_into().ok(),
    }
}
