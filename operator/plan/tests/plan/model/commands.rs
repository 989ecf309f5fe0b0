//! Starts and ends the plugin's commands. The choice of what to repair follows `kubectl-localpool`.

use std::time::Duration;

use localpool_api::{Bytes, ClaimRecord, NodeName, TypeSource, VolumeRecord, VolumeType};
use localpool_plan::{
    model::{ActiveCopy, Binding, Key, Kind, VolumeName, World, after},
    reconcile::repair::{
        adopt::{Adoption, check_adoptable},
        adopt_directory::DirectoryAdoption,
        planner::RepairPlanner,
        release::Release,
        replace::Replace,
        restore::Restore,
    },
    rules::{
        place::Place,
        releasable::lost_volumes,
        restore_choice::{Subject, choose},
    },
};

use super::{
    Cluster,
    controller::KINDS,
    executor::Sender,
    milestone::Milestone,
    plugin::{Command, Exit, Plugin},
    scheduler::node_of,
};
use crate::objects::{NAMESPACE, PATH, POOL};

type Repairs = Vec<Box<dyn RepairPlanner>>;

impl Cluster {
    /// The cluster as the plugin sees it: from the objects alone, without the controller's memory.
    pub fn snapshot(&self) -> World {
        let mut world = World::default();
        for kind in KINDS.into_iter().filter(|kind| *kind != Kind::Capacity) {
            for key in self.api.truth.keys(kind) {
                world.put(self.api.view(kind, &key).unwrap());
            }
        }
        world.set_snapshot_api(true);
        world.recall_published_facts();
        world
    }

    /// Starts a command, in place of any that is running.
    pub fn start(&mut self, command: Command) {
        self.kill_plugin();
        let (world, mut repairs) = (self.snapshot(), Repairs::new());
        let planned = match &command {
            Command::Release(node) => self.plan_release(&world, node, &mut repairs),
            Command::Restore(volume, claim) => {
                self.plan_restore(&world, volume, claim, &mut repairs)
            }
            Command::Adopt(claim) => plan_adoption(&world, claim, &mut repairs),
            Command::AdoptDirectory(directory, claim) => {
                self.plan_directory_adoption(&world, directory, claim, &mut repairs)
            }
            Command::Replace(claim) => self.plan_replace(&world, claim, &mut repairs),
        };
        if self.api.verbose {
            println!("{command:?} starts {} repairs: {planned:?}", repairs.len());
        }
        self.plugin = Some(Plugin::new(
            command,
            repairs,
            planned.map_or_else(Exit::Refused, |()| Exit::Done),
        ));
    }

    fn plan_release(
        &mut self,
        world: &World,
        node: &NodeName,
        repairs: &mut Repairs,
    ) -> Result<(), String> {
        let mut outcome = Ok(());
        for pv in lost_volumes(world, &Place { node: node.clone(), path: None }, |_| true)? {
            let release = Release::new(world, pv);
            let dry_run = match release.check(world) {
                Ok(dry_run) => dry_run,
                // Like the plugin, this goes on with the other claims.
                Err(why) => {
                    outcome = Err(why);
                    continue;
                }
            };
            match dry_run.map(|it| self.executor.execute(&it, Sender::Plugin, &mut self.api)) {
                Some(Err(refusal)) => outcome = Err(format!("{refusal:?}")),
                _ => repairs.push(Box::new(release)),
            }
        }
        outcome
    }

    fn plan_directory_adoption(
        &self,
        world: &World,
        directory: &str,
        claim: &str,
        repairs: &mut Repairs,
    ) -> Result<(), String> {
        let access_modes = vec!["ReadWriteOnce".into()];
        let claim = ClaimRecord {
            namespace: NAMESPACE.into(),
            name: claim.into(),
            access_modes,
            ..ClaimRecord::default()
        };
        let record = VolumeRecord {
            pool: POOL.into(),
            path: PATH.into(),
            disk: "disk-of-node1".into(),
            directory: directory.into(),
            size: Bytes::gib(1),
            storage_class: POOL.into(),
            claim,
            ..VolumeRecord::default()
        };
        let adoption = DirectoryAdoption::new(
            world,
            ActiveCopy { node: "node1".into(), record },
            self.api.now,
        )?;
        repairs.extend(adoption.map(|it| Box::new(it) as _));
        Ok(())
    }

    fn plan_restore(
        &mut self,
        world: &World,
        volume: &VolumeName,
        claim: &str,
        repairs: &mut Repairs,
    ) -> Result<(), String> {
        match (choose(world, &Subject::Name(volume.first_copy()), None)?, world.pv(volume)) {
            (Some(chosen), _) => {
                repairs.push(Box::new(Restore::new(world, chosen, Some(claim), NAMESPACE)?));
                self.executor.oracle.restores.insert((volume.clone(), Key::new(NAMESPACE, claim)));
                Ok(())
            }
            (None, Some(pv)) if pv.claim.name == claim => Ok(()),
            (None, _) => Err(format!("{volume} belongs to another claim")),
        }
    }

    fn plan_replace(
        &mut self,
        world: &World,
        claim: &str,
        repairs: &mut Repairs,
    ) -> Result<(), String> {
        let subject = Subject::Claim(Key::new(NAMESPACE, claim));
        let Some(replace) = Replace::new(world, &subject, None, NAMESPACE, self.api.now)? else {
            return Ok(());
        };
        let oracle = &mut self.executor.oracle;
        if let Some(release) = replace.release {
            repairs.push(Box::new(release));
        }
        if let Some(restore) = replace.restore {
            oracle.restores.insert((restore.candidate.name.volume(), replace.claim));
            repairs.push(Box::new(restore));
        }
        for trashing in replace.trashings {
            oracle.replaced.insert(trashing.copy.volume());
            repairs.push(Box::new(trashing));
        }
        Ok(())
    }

    /// Has the running command make one request. Returns how it has ended, if it has.
    pub fn step_plugin(&mut self) -> Option<Exit> {
        let exit = self.plugin.as_mut()?.step(&mut self.api, &mut self.executor)?;
        self.end_command(&exit);
        Some(exit)
    }

    pub fn kill_plugin(&mut self) {
        self.end_command(&Exit::Interrupted);
    }

    fn end_command(&mut self, exit: &Exit) {
        let Some(Plugin { command, effects_sent, world, .. }) = self.plugin.take() else { return };
        if self.api.verbose {
            println!("{command:?} ends: {exit:?}");
        }
        if *exit != Exit::Done {
            self.unfinished.extend((effects_sent > 0).then_some(command));
            return;
        }
        if let Command::Restore(volume, _) = &command {
            let has_restored = effects_sent > 0;
            assert!(
                !(has_restored && self.is_partly_erased(volume)),
                "part of {volume} is restored"
            );
        }
        let (oracle, was_unfinished) =
            (&mut self.executor.oracle, self.unfinished.remove(&command));
        if effects_sent > 0 {
            oracle.reached.insert(Milestone::Finished(command.verb()));
            oracle.reached.extend(was_unfinished.then_some(Milestone::Resumed(command.verb())));
            if let Command::Restore(volume, claim) = &command {
                oracle.restore_finishes(volume, world.claim(&Key::new(NAMESPACE, claim)).unwrap());
            }
        }
    }

    /// Runs a command without faults, and kills it once it has sent `limit` effects.
    pub fn run_up_to(&mut self, command: &Command, limit: usize) -> Exit {
        self.start(command.clone());
        self.finish_command(limit)
    }

    /// The same for the command that is running.
    pub fn finish_command(&mut self, limit: usize) -> Exit {
        for _ in 0..10_000 {
            if self.plugin.as_ref().is_some_and(|plugin| plugin.effects_sent >= limit) {
                self.kill_plugin();
                return Exit::Interrupted;
            }
            if let Some(exit) = self.step_plugin() {
                return exit;
            }
            if self.plugin.as_ref().is_some_and(Plugin::is_sleeping) {
                self.round(&|_| false);
                self.advance_time(after(self.api.now, Duration::from_secs(1)));
            }
        }
        panic!("the command goes round in circles");
    }

    pub fn run(&mut self, command: &Command) -> Exit {
        self.run_up_to(command, usize::MAX)
    }

    /// Runs each command again that has changed something and not finished. It may refuse, and say
    /// why. It may not wait in vain.
    pub fn rerun_unfinished_commands(&mut self) {
        for command in self.unfinished.clone() {
            let exit = self.run(&command);
            assert!(matches!(exit, Exit::Done | Exit::Refused(_)), "{command:?} ends as {exit:?}");
            self.settle();
        }
    }
}

fn plan_adoption(world: &World, claim: &str, repairs: &mut Repairs) -> Result<(), String> {
    let claim = world.claim(&Key::new(NAMESPACE, claim)).ok_or("the claim is not found")?;
    let pv = world.pv(&claim.volume_name());
    if claim.binding == Binding::Bound && pv.is_some_and(|pv| pv.ours.is_some()) {
        return Ok(());
    }
    let old = pv.filter(|pv| pv.claim.uid == claim.meta.uid && pv.ours.is_none());
    if let Some(adoption) = Adoption::resumed(world, claim).filter(|_| old.is_none()) {
        repairs.push(Box::new(adoption));
        return Ok(());
    }
    let old = old.filter(|_| claim.binding == Binding::Bound && !claim.meta.terminating);
    let old = old.ok_or("the claim is not bound")?;
    check_adoptable(world, old)?;
    let node = node_of(old);
    let path = world.node(&node).and(world.pool_node(&node)).and_then(|it| it.report_on(PATH));
    let disk = path.filter(|path| path.fault.is_none()).and_then(|path| path.disk.clone());
    let record = VolumeRecord {
        pool: POOL.into(),
        path: PATH.into(),
        disk: disk.ok_or("the path does not work")?,
        directory: old.name.to_string(),
        size: old.capacity,
        volume_type: VolumeType::Csi,
        volume_type_from: TypeSource::Claim,
        storage_class: claim.class.clone(),
        claim: claim.record(),
        ..VolumeRecord::default()
    };
    repairs.push(Box::new(Adoption::new(world, claim, old, ActiveCopy { node, record })));
    Ok(())
}
