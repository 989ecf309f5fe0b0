//! A claim with a pod of the same name, and the proof that neither came to harm.

use super::pools::{BTRFS, EXT4, XFS};
use crate::backends;
use crate::harness::*;

const GROWTH_MIB: u64 = 32;
/// Keeps writing behind the first MiB of `$FILE`, and ends the pod at the first error.
const KEEP_WRITING: &str = "trap exit TERM; while :; do
    dd if=/dev/urandom of=$FILE bs=1k seek=1024 count=1 conv=notrunc,fsync 2>/dev/null
    sleep 0.5 & wait
done";
const WRITE_FIRST_MIB: &str = "dd if=/dev/urandom of=$FILE bs=64k count=16 conv=notrunc,fsync";
const SUM_FIRST_MIB: &str = "head -c 1048576 $FILE | sha256sum";
const READ_LAST_WRITE: &str = "dd if=$FILE bs=1k skip=1024 count=1 | sha256sum";

#[derive(Clone, Copy)]
pub struct Volume {
    pub name: &'static str,
    pub class: &'static str,
    volume_type: &'static str,
    is_block: bool,
    mib: u64,
}

impl Volume {
    pub const fn new(name: &'static str, class: &'static str) -> Self {
        Self { name, class, volume_type: "csi", is_block: false, mib: 16 }
    }

    pub const fn of_type(self, volume_type: &'static str) -> Self {
        Self { volume_type, ..self }
    }

    pub const fn of_mib(self, mib: u64) -> Self {
        Self { mib, ..self }
    }

    pub const fn block(self) -> Self {
        Self { is_block: true, ..self }
    }

    pub fn grown_size(&self) -> String {
        format!("{}Mi", self.mib + GROWTH_MIB)
    }

    fn make_claim(&self, case: &Case) {
        let mode = if self.is_block { "Block" } else { "Filesystem" };
        let claim = claim(self.name, self.class, &format!("{}Mi", self.mib));
        case.apply(
            claim.annotated("volumeType", self.volume_type).spec(json!({"volumeMode": mode})),
        );
    }

    pub fn start_pod(&self, case: &Case) {
        let name = self.name;
        let file = if self.is_block { format!("/{name}") } else { format!("/{name}/file") };
        let env = json!([{"name": "FILE", "value": file}]);
        let mut writer = json!({"command": ["sh", "-ec", KEEP_WRITING], "env": env});
        if self.is_block {
            writer["volumeMounts"] = Value::Null;
            writer["volumeDevices"] = json!([{"name": name, "devicePath": file}]);
        }
        case.apply(pod(name, &[name]).spec(container(writer)));
    }

    /// Looks from its pod. A Directory volume has no size there.
    pub fn assert_has_grown(&self, case: &Case) {
        let name = self.name;
        if self.is_block {
            let bytes = case.sh(name, "blockdev --getsize64 $FILE");
            assert_eq!(bytes, ((self.mib + GROWTH_MIB) << 20).to_string());
        } else if self.class == BTRFS {
            backends::fill(case, name, name, u32::try_from(self.mib + 4).unwrap()).unwrap();
        } else if self.class == EXT4 {
            assert!(case.df_mib(name, name) > self.mib, "{name} has its old size");
        } else if self.class == XFS {
            // df leaves out the log of 64 MiB.
            assert!(case.df_mib(name, name) + 64 > self.mib + 4, "{name} has its old size");
        }
    }
}

/// A volume that holds known data.
pub struct Filled {
    pub volume: Volume,
    pub pv: Value,
    checksum: String,
    /// The pod as it was when the data was written.
    pod: Value,
}

impl Filled {
    pub fn assert_intact(&self, case: &Case) {
        let name = self.volume.name;
        assert_eq!(case.sh(name, SUM_FIRST_MIB), self.checksum, "the data of {name} has changed");
    }

    /// Its first container still runs and writes, and its data is intact.
    pub fn assert_undisturbed(&self, case: &Case) {
        let name = self.volume.name;
        let last_write = || case.sh(name, READ_LAST_WRITE);
        let so_far = last_write();
        until("another write", last_write, |written| *written != so_far);
        let run = |pod: &Value| {
            let container = &pod["status"]["containerStatuses"][0];
            json!([uid_of(pod), container["containerID"], container["restartCount"]])
        };
        let pod = case.get(POD, name);
        assert!(is_running(&pod), "pod {name} has stopped");
        assert_eq!(run(&pod), run(&self.pod), "pod {name} has restarted");
        self.assert_intact(case);
    }
}

/// Makes the claims and their pods, all at once, and writes to each. The pods stay.
pub fn fill(case: &Case, volumes: &[Volume]) -> Vec<Filled> {
    for volume in volumes {
        volume.make_claim(case);
        volume.start_pod(case);
    }
    let fill_one = |&volume: &Volume| {
        let pod = case.wait(POD, volume.name, is_running);
        let checksum = case.sh(volume.name, &format!("{WRITE_FIRST_MIB}; {SUM_FIRST_MIB}"));
        let pv = case.bound(volume.name);
        assert!(pv["spec"][volume.volume_type].is_object(), "the wrong type of PV: {pv}");
        Filled { volume, pv, checksum, pod }
    };
    volumes.iter().map(fill_one).collect()
}

/// Deletes the pods that are still there, and waits until all have gone.
pub fn stop_pods(case: &Case, volumes: &[Filled]) {
    volumes.iter().for_each(|filled| drop(case.all(POD).try_delete(filled.volume.name)));
    volumes.iter().for_each(|filled| case.gone(POD, filled.volume.name));
}
