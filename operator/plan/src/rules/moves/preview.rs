//! A move as the plugin shows it before it creates the VolumeMove.

use localpool_api::{Cause, MovedVolume, RestartPods, VolumeMoveSpec, names};

use super::{
    obstacle::Obstacle,
    pods::{check_evictable, in_the_way},
    proposal::propose,
};
use crate::model::{Key, Memo, Timestamp, World};

/// What a VolumeMove would do if it began now. The controller chooses afresh when its turn comes.
#[derive(Clone, Debug)]
pub struct Preview {
    /// A name for the VolumeMove that no other has.
    pub key: Key,
    pub spec: VolumeMoveSpec,
    /// Empty if the claims are already as the move asks.
    pub volumes: Vec<MovedVolume>,
    /// The names of the pods that have to stop.
    pub pods: Vec<String>,
    /// What would keep it from switching, once it has copied.
    pub delay: Option<Cause>,
    /// The room that the targets take.
    pub(super) promises: Vec<Memo>,
}

impl Preview {
    /// `verb` begins the VolumeMove's name.
    pub fn new(
        world: &World,
        verb: &str,
        namespace: &str,
        spec: VolumeMoveSpec,
        now: Timestamp,
    ) -> Result<Self, Obstacle> {
        let proposal = propose(world, namespace, &spec, now)?;
        let pods = in_the_way(&proposal.pods).iter().map(|pod| pod.meta.name().into()).collect();
        // Under Never, waiting for the pods is what was asked for.
        let delay = check_evictable(world, &proposal.pods, RestartPods::Owned).err();
        let delay = delay.filter(|_| spec.restart_pods != RestartPods::Never);
        let (promises, volumes) = (proposal.promises(), proposal.volumes);
        let key = free_name(world, verb, namespace, &spec, &volumes);
        Ok(Self { key, spec, volumes, pods, delay, promises })
    }
}

/// The name follows from the sources, so of two commands that run at once only one creates a move.
fn free_name(
    world: &World,
    verb: &str,
    namespace: &str,
    spec: &VolumeMoveSpec,
    volumes: &[MovedVolume],
) -> Key {
    let claim = names::shortened(spec.claims.first().map_or("", String::as_str), 200);
    let sources: String = volumes.iter().map(|it| it.source.name.as_str()).collect();
    let name = |attempt: u32| {
        let digest: String =
            names::digest(&format!("{sources} {attempt}")).chars().take(6).collect();
        Key::new(namespace, format!("{verb}-{claim}-{digest}"))
    };
    let mut attempt = 0;
    while world.volume_move(&name(attempt)).is_some() {
        attempt += 1;
    }
    name(attempt)
}
