//! `move` takes claims to another node, disk, backend or volume type, and `rollback` to a snapshot.

use std::collections::BTreeSet;

use localpool_api::VolumeMoveSpec;
use localpool_plan::{
    model::{Key, Move, Timestamp, World},
    rules::moves::{drain::CLAIM_LIMIT, preview::Preview},
};

use super::{
    describe,
    follow::{cancel_command, follow},
    request::{self, Resumption},
};
use crate::{
    cli::{self, Pace, claim_argument},
    cluster::Cluster,
    consent::Consent,
    error::{Error, Result},
    output::say,
};

pub fn move_claims(cluster: &Cluster, options: &cli::Move) -> Result {
    carry_out(cluster, "move", spec_of(options)?, &options.pace, options.consent)
}

pub fn rollback(cluster: &Cluster, options: &cli::Rollback) -> Result {
    let spec = VolumeMoveSpec {
        claims: vec![claim_argument(&options.claim)?.into()],
        snapshot: Some(options.snapshot.clone()),
        restart_pods: options.pace.restart_pods.unwrap_or_default(),
        bandwidth: options.pace.bandwidth,
        ..VolumeMoveSpec::default()
    };
    carry_out(cluster, "rollback", spec, &options.pace, options.consent)
}

/// `verb` begins the name of the VolumeMove.
fn carry_out(
    cluster: &Cluster,
    verb: &str,
    spec: VolumeMoveSpec,
    pace: &Pace,
    consent: Consent,
) -> Result {
    let namespace = cluster.namespace();
    let world = cluster.read_world_for_moves(Some(namespace))?;
    if spec.snapshot.is_some() {
        cluster.require_snapshot_api()?;
    }
    let key = match unfinished(&world, namespace, &spec, pace)? {
        Some(volume_move) => {
            let resumption = Resumption::new(volume_move, spec.bandwidth);
            say(resumption.describe())?;
            if !consent.confirm(resumption.changes_something())? {
                return Ok(());
            }
            resumption.apply(cluster)?;
            volume_move.meta.key.clone()
        }
        None => {
            let preview = Preview::new(&world, verb, namespace, spec, Timestamp::now());
            let preview = preview.map_err(|obstacle| {
                Error::Refused(format!(
                    "nothing is {}: {}",
                    if verb == "move" { "moved" } else { "rolled back" },
                    describe::obstacle(&obstacle.cause)
                ))
            })?;
            if preview.volumes.is_empty() {
                return say("Nothing to do: the claims are already as asked.");
            }
            say(describe::plan(&preview))?;
            describe::rollback(&world, &preview).into_iter().try_for_each(say)?;
            if !consent.confirm(true)? {
                return Ok(());
            }
            request::create(cluster, &preview)?;
            preview.key
        }
    };
    say(format!(
        "Ctrl-C leaves the move running; run this command again to follow it. To cancel it: {}",
        cancel_command(&key)
    ))?;
    match follow(cluster, std::slice::from_ref(&key))? {
        0 => Ok(()),
        _ => Err(Error::Refused(format!("VolumeMove {key} did not succeed"))),
    }
}

fn spec_of(options: &cli::Move) -> Result<VolumeMoveSpec> {
    let mut claims = BTreeSet::new();
    for text in &options.claims {
        claims.insert(claim_argument(text)?.to_owned());
    }
    if claims.len() > CLAIM_LIMIT {
        return Err(Error::Refused(format!(
            "one move takes at most {CLAIM_LIMIT} claims, and {} are named; name fewer claims at a \
             time",
            claims.len()
        )));
    }
    Ok(VolumeMoveSpec {
        claims: claims.into_iter().collect(),
        node: options.node.as_deref().map(Into::into),
        path: options.path.clone(),
        pool: options.pool.clone(),
        volume_type: options.volume_type,
        restart_pods: options.pace.restart_pods.unwrap_or_default(),
        bandwidth: options.pace.bandwidth,
        ..VolumeMoveSpec::default()
    })
}

/// The unfinished move that does what `spec` asks. Fails if one of the claims has any other.
fn unfinished<'a>(
    world: &'a World,
    namespace: &str,
    spec: &VolumeMoveSpec,
    pace: &Pace,
) -> Result<Option<&'a Move>> {
    let mut claims = spec.claims.iter().map(|name| Key::new(namespace, name));
    let found = claims.find_map(|claim| Some((world.unfinished_move_of(&claim)?, claim)));
    let Some((running, claim)) = found else { return Ok(None) };
    let same = VolumeMoveSpec {
        claims: running.spec.claims.clone(),
        restart_pods: pace.restart_pods.unwrap_or(running.spec.restart_pods),
        bandwidth: running.spec.bandwidth,
        ..spec.clone()
    };
    let has_claim = |name: &String| running.claim_keys().any(|key| key.name == *name);
    if same == running.spec && spec.claims.iter().all(has_claim) {
        return Ok(Some(running));
    }
    let key = &running.meta.key;
    Err(Error::Refused(format!(
        "claim {claim} already has VolumeMove {}, which asks for something else; wait for it, or cancel it with `{}`",
        key.name,
        cancel_command(key)
    )))
}
