//! A volume that routine probes have come to pass over is still found when it breaks.

use localpool_api::{Phase, PoolVolumeStatus};

use super::*;

impl Rig {
    async fn probe_routinely(&self) {
        let probe = |agent: &Agent| {
            agent.inventory.lock().paths.get_mut(PATH).unwrap().probes = 10;
            agent.probe(PATH);
        };
        self.agent.blocking(probe).await.unwrap();
    }

    fn is_passed_over(&self) -> bool {
        let path = self.agent.open_path(PATH, &self.record.disk).unwrap();
        let fingerprints = self.agent.reindex(&path).unwrap();
        self.agent.inventory.lock().unchanged_copies(PATH, &fingerprints).contains(NAME)
    }
}

#[tokio::test]
async fn the_next_routine_probe_finds_damage_to_a_volume_that_was_passed_over() {
    type Damage = fn(&Rig) -> std::io::Result<()>;
    let table: [(Damage, &str); 3] = [
        (|rig| fs::remove_dir(rig.directory()), "DataMissing"),
        (|rig| fs::write(rig.record_file(), ""), "RecordUnreadable"),
        (|rig| fs::remove_file(rig.record_file()), "RecordMissing"),
    ];
    for (damage, reason) in table {
        let rig = Rig::new().await;
        let (node, volume) = ("node1".into(), rig.record.clone());
        let spec = PoolVolumeSpec { node, volume, intent: Intent::Keep, ..Default::default() };
        let status =
            PoolVolumeStatus { phase: Phase::Ready, size: rig.record.size, ..Default::default() };
        rig.deliver(Event::Put(
            PoolVolume { status: Some(status), ..PoolVolume::new(NAME, spec) }.into(),
        ));
        rig.probe_routinely().await;
        assert!(rig.is_passed_over());
        rig.probe_routinely().await;

        damage(&rig).unwrap();
        rig.probe_routinely().await;

        rig.written(reason).await;
    }
}
