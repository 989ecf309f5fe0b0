//! The agent on a real directory, with a stand-in for the API server.

mod at_rest;
mod moves;

use std::{collections::BTreeMap, fs, path::PathBuf};

use axum::{
    Router,
    http::{Method, StatusCode, Uri},
    response::IntoResponse,
};
use localpool_api::{
    DirectoryAccess, Intent, Mode, PoolVolume, PoolVolumeSpec, ReclaimPolicy, Repair, VolumeRecord,
};
use localpool_disk::State;
use localpool_plan::{
    agent::Event,
    effect::objects,
    model::{CopyName, Key, PoolNode},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    disks::{DiskThread, Lane},
    *,
};

const PATH: &str = "/mnt/disk";
const NAME: &str = "pvc-1";

/// The PVs that the stand-in serves, and the writes that it has received.
#[derive(Default)]
struct Api {
    pvs: BTreeMap<String, Value>,
    writes: Vec<String>,
}

struct Rig {
    agent: Arc<Agent>,
    api: Arc<Mutex<Api>>,
    client: Client,
    record: VolumeRecord,
    shutdown: CancellationToken,
    root: TempDir,
}

async fn until(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    assert!(tokio::time::timeout(Duration::from_secs(30), wait).await.is_ok(), "no {what}");
}

async fn serve(api: Arc<Mutex<Api>>) -> Client {
    let answer = async move |method: Method, uri: Uri, body: String| {
        let mut api = api.lock();
        if method != Method::GET {
            api.writes.push(body);
            return (StatusCode::OK, "{}".to_owned());
        }
        match uri.path().strip_prefix("/api/v1/persistentvolumes/").and_then(|it| api.pvs.get(it)) {
            Some(pv) => (StatusCode::OK, pv.to_string()),
            None => {
                let status = json!({"status": "Failure", "reason": "NotFound", "code": 404});
                (StatusCode::NOT_FOUND, status.to_string())
            }
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Client::new(kube::Config::new(url.parse().unwrap()), Duration::from_secs(10)).unwrap()
}

impl Rig {
    /// A node with one path, on which the agent has made a volume.
    async fn new() -> Self {
        let (root, api) = (TempDir::new().unwrap(), Arc::<Mutex<Api>>::default());
        fs::create_dir(root.path().join("kubelet")).unwrap();
        let (client, shutdown) = (serve(api.clone()).await, CancellationToken::new());
        let agent = start_agent(&root, &client, &shutdown);
        let disk = || agent.inventory.lock().paths.get(PATH).and_then(|state| state.disk.clone());
        until("probe", || disk().is_some()).await;
        let record = VolumeRecord {
            pool: "fast".into(),
            path: PATH.into(),
            disk: disk().unwrap(),
            directory: "db".into(),
            size: localpool_api::Bytes::mib(1),
            access: DirectoryAccess { mode: Mode(0o750), uid: None, gid: None },
            ..VolumeRecord::default()
        };
        let rig = Self { agent, api, client, record, shutdown, root };
        rig.ask(Intent::Create);
        rig.written("Ready").await;
        rig
    }

    /// Gives the volume files and a PV, which is then Released with the policy Delete.
    async fn with_released_data() -> Self {
        let mut rig = Self::new().await;
        (0..20).for_each(|file| fs::write(rig.directory().join(file.to_string()), "row").unwrap());
        rig.record.pv_uid = Some("uid".into());
        rig.ask(Intent::Keep);
        rig.written("Ready").await;
        rig.set_pv(ReclaimPolicy::Delete);
        rig
    }

    fn restart(&mut self) {
        self.shutdown.cancel();
        self.shutdown = CancellationToken::new();
        self.agent = start_agent(&self.root, &self.client, &self.shutdown);
    }

    fn directory(&self) -> PathBuf {
        self.root.path().join("mnt/disk/db")
    }

    fn record_file(&self) -> PathBuf {
        self.root.path().join("mnt/disk/.localpool/volumes/pvc-1.json")
    }

    /// Runs `mend` on the path, and returns the agent's refusal.
    async fn mend(&self) -> Result<(), String> {
        let repair = Repair { path: Some(PATH.into()), ..Repair::default() };
        let outcome = self.agent.blocking(move |agent| agent.mend(&repair)).await.unwrap();
        outcome.map_err(|refusal| refusal.to_string())
    }

    fn files(&self) -> usize {
        fs::read_dir(self.directory()).unwrap().count()
    }

    fn state(&self) -> Option<State> {
        let path = self.agent.open_path(PATH, &self.record.disk).unwrap();
        path.store.record(NAME).unwrap().map(|record| record.state)
    }

    fn set_pv(&self, policy: ReclaimPolicy) {
        let mut pv =
            json!(objects::persistent_volume(&NAME.into(), &"node1".into(), &self.record, policy));
        (pv["metadata"]["uid"], pv["status"]) = (json!("uid"), json!({"phase": "Released"}));
        self.api.lock().pvs.insert(NAME.into(), pv);
    }

    fn ask(&self, intent: Intent) {
        let (node, volume) = ("node1".into(), self.record.clone());
        let spec = PoolVolumeSpec { node, volume, intent, ..PoolVolumeSpec::default() };
        self.deliver(Event::Put(PoolVolume::new(NAME, spec).into()));
    }

    fn delete_pool_volume(&self) {
        self.deliver(Event::Removed(Key::global(NAME)));
    }

    fn deliver(&self, event: Event<localpool_plan::model::VolumeCopy>) {
        self.api.lock().writes.clear();
        let wakes = self.agent.inventory.lock().note_pool_volume(&self.agent.node, event);
        self.agent.queue.wake_in(Duration::ZERO, wakes.copies.into_iter().map(Job::Volume));
    }

    fn has_written(&self, words: &str) -> bool {
        self.api.lock().writes.iter().any(|body| body.contains(words))
    }

    async fn written(&self, words: &str) {
        until(words, || self.has_written(words)).await;
    }

    /// Keeps long jobs from starting until the result is dropped.
    async fn hold_long_jobs(&self) -> Vec<DiskThread> {
        let disk = self.agent.disks.of(PATH);
        let take =
            || tokio::time::timeout(Duration::from_millis(100), disk.take_thread(Lane::LongJob));
        let mut threads = Vec::new();
        while let Ok(thread) = take().await {
            threads.push(thread);
        }
        threads
    }

    fn is_erasing(&self) -> bool {
        let jobs = self.agent.long_jobs.running();
        jobs.iter().any(|job| job.operation == long_jobs::Operation::Erase)
    }
}

fn pool_node(commands: Value) -> PoolNode {
    let path = json!({
        "path": PATH, "pool": "fast", "config": "fast", "backend": "Directory", "reserved": "0",
        "overcommitPercent": 100, "requireMountPoint": false, "cordon": false,
    });
    let spec = json!({"paths": [path], "commands": commands});
    let object = json!({"metadata": {"name": "node1", "generation": 1}, "spec": spec});
    serde_json::from_value::<localpool_api::PoolNode>(object).unwrap().into()
}

fn start_agent(root: &TempDir, client: &Client, shutdown: &CancellationToken) -> Arc<Agent> {
    start_agent_on("node1", root, client, shutdown)
}

fn start_agent_on(
    node: &str,
    root: &TempDir,
    client: &Client,
    shutdown: &CancellationToken,
) -> Arc<Agent> {
    let host = Host::new(root.path(), "/kubelet");
    let agent = Agent::new(node.into(), client.clone(), host, shutdown.clone()).unwrap();
    {
        let mut inventory = agent.inventory.lock();
        inventory.note_pool_node(Event::Put(pool_node(json!([]))));
        inventory.synced = Synced { pool_node: true, pool_volumes: true, slots: None };
    }
    agent.queue.wake(Job::Path(PATH.into()));
    let (running, shutdown) = (agent.clone(), shutdown.clone());
    tokio::spawn(async move {
        shutdown
            .run_until_cancelled(running.queue.run(usize::MAX, |job| running.clone().work(job)))
            .await
    });
    agent
}

#[tokio::test]
async fn erasing_leaves_the_copy_unlocked_shows_in_the_metrics_and_is_done_only_when_all_is_gone() {
    let rig = Rig::with_released_data().await;
    let held = rig.hold_long_jobs().await;

    rig.ask(Intent::Erase);
    until("erase job", || rig.is_erasing()).await;

    let at = CopyOnPath::new(PATH, &CopyName::from(NAME));
    let lock = move |agent: &Agent| agent.lock_copy_within(&at, Duration::from_secs(10)).is_some();
    assert!(rig.agent.blocking(lock).await.unwrap());
    let page = rig.agent.page(Vec::new()).into_response().into_body();
    let page = axum::body::to_bytes(page, usize::MAX).await.unwrap();
    let series =
        r#"long_job_entries{node="node1",operation="erase",path="/mnt/disk",volume="pvc-1"} 0"#;
    assert!(String::from_utf8_lossy(&page).contains(series));
    rig.written("is being erased").await;
    assert_eq!((rig.state(), rig.has_written("Done")), (Some(State::Erasing), false));

    drop(held);
    rig.written("Done").await;
    assert_eq!((rig.state(), rig.directory().exists()), (None, false));
}

#[tokio::test]
async fn erasing_stops_once_the_pv_no_longer_calls_for_it() {
    let rig = Rig::with_released_data().await;
    let _held = rig.hold_long_jobs().await;
    rig.ask(Intent::Erase);
    until("erase job", || rig.is_erasing()).await;

    rig.set_pv(ReclaimPolicy::Retain);
    rig.ask(Intent::Keep);

    rig.written("is partly erased").await;
    until("end of the job", || !rig.is_erasing()).await;
    assert_eq!(rig.files(), 20);
}

#[tokio::test]
async fn erasing_goes_on_after_a_restart_from_the_record_alone() {
    let mut rig = Rig::with_released_data().await;
    let _held = rig.hold_long_jobs().await;
    rig.ask(Intent::Erase);
    until("erase job", || rig.is_erasing()).await;
    rig.api.lock().pvs.clear();

    rig.restart();

    until("end of the record", || rig.state().is_none()).await;
    assert!(!rig.directory().exists());
}

#[tokio::test]
async fn a_failure_of_the_erase_job_is_reported() {
    let rig = Rig::with_released_data().await;
    let held = rig.hold_long_jobs().await;
    // A path inside the volume stops erasing. It is made after the checks under the lock have passed.
    rig.ask(Intent::Erase);
    until("erase job", || rig.is_erasing()).await;
    fs::create_dir(rig.directory().join("inner")).unwrap();
    rig.agent.host.protect("/mnt/disk/db/inner");

    drop(held);

    rig.written("DeleteFailed").await;
    assert!(rig.directory().join("inner").exists());
}

#[tokio::test]
async fn a_purge_is_answered_only_when_the_data_is_gone() {
    let rig = Rig::with_released_data().await;
    let held = rig.hold_long_jobs().await;
    rig.api.lock().pvs.clear();
    rig.delete_pool_volume();
    let purge = json!({
        "id": "c1", "action": "Purge", "path": PATH, "disk": rig.record.disk, "volume": NAME,
        "expires": "2999-01-01T00:00:00Z",
    });
    let answer = || rig.agent.inventory.lock().answers.get("c1").cloned();

    rig.agent.inventory.lock().note_pool_node(Event::Put(pool_node(json!([purge]))));
    rig.agent.queue.wake(Job::Request("c1".into()));
    until("erase job", || rig.is_erasing()).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!((answer(), rig.files()), (None, 20));

    drop(held);
    until("answer", || answer().is_some()).await;
    assert_eq!((answer().unwrap().refusal, rig.state()), (None, None));
    assert!(!rig.directory().exists());
}

#[tokio::test]
async fn what_a_creation_left_before_its_record_goes_unless_it_holds_data() {
    let mut rig = Rig::new().await;
    let beside_record = |name: &str| rig.record_file().with_file_name(name);
    let (empty, half_written, full) =
        (beside_record("pvc-2.data"), beside_record("pvc-2.tmp"), beside_record("pvc-0.data/row"));
    fs::create_dir(&empty).unwrap();
    fs::write(&half_written, "{").unwrap();
    fs::create_dir_all(&full).unwrap();

    rig.restart();

    until("the leftovers to go", || !empty.exists() && !half_written.exists()).await;
    assert!(full.exists());
}

#[tokio::test]
async fn a_directory_volume_is_measured() {
    let mut rig = Rig::with_released_data().await;
    rig.restart();

    let at = CopyOnPath::new(PATH, &NAME.into());
    let inodes = || rig.agent.inventory.lock().entry(&at).map(|entry| entry.inodes);
    until("measurement", || inodes() == Some(21)).await;
}

#[tokio::test]
async fn a_discarded_copy_is_made_again_for_a_late_pv_and_only_once() {
    use std::os::unix::fs::MetadataExt;
    let mut rig = Rig::new().await;
    rig.delete_pool_volume();
    until("discard", || rig.state().is_none()).await;

    // A PoolVolume that is rebuilt from its PV does not know the mode.
    rig.record.access = DirectoryAccess::default();
    rig.ask(Intent::Keep);
    rig.written("Ready").await;
    assert_eq!(fs::metadata(rig.directory()).unwrap().mode() & 0o7777, 0o750);

    fs::remove_dir(rig.directory()).unwrap();
    fs::remove_file(rig.record_file()).unwrap();
    rig.ask(Intent::Keep);
    rig.written("DataMissing").await;
    assert!(!rig.directory().exists());
}

#[tokio::test]
async fn recording_the_pv_keeps_what_a_later_release_put_in_the_manifest() {
    let mut rig = Rig::new().await;
    let file = rig.record_file();
    let read = || serde_json::from_slice::<Value>(&fs::read(&file).unwrap()).unwrap();
    let mut record = read();
    record["manifest"]["volume"]["epoch"] = json!(3);
    let draft = file.with_extension("draft");
    fs::write(&draft, record.to_string()).and_then(|()| fs::rename(&draft, &file)).unwrap();

    rig.record.pv_uid = Some("uid".into());
    rig.ask(Intent::Keep);

    until("PV in the record", || read()["manifest"]["volume"]["pvUid"] == "uid").await;
    assert_eq!(read()["manifest"]["volume"]["epoch"], 3);
}

#[tokio::test]
async fn mend_refuses_a_new_copys_damaged_record_until_a_pv_names_that_copy() {
    let mut rig = Rig::new().await;
    fs::write(rig.record_file(), "").unwrap();

    assert!(rig.mend().await.unwrap_err().contains("nothing shows that /mnt/disk/db holds"));
    rig.record.directory = "elsewhere".into();
    rig.set_pv(ReclaimPolicy::Retain);
    assert!(rig.mend().await.unwrap_err().contains("nothing shows that /mnt/disk/db holds"));

    rig.record.directory = "db".into();
    rig.set_pv(ReclaimPolicy::Retain);
    assert_eq!(rig.mend().await, Ok(()));
    assert_eq!(rig.state(), Some(State::Ready));
}

#[tokio::test]
async fn mend_gives_unrecorded_files_to_a_new_copy_only_if_a_pv_names_it() {
    let rig = Rig::new().await;
    fs::write(rig.directory().join("table"), "row").unwrap();
    fs::remove_file(rig.record_file()).unwrap();

    assert_eq!((rig.mend().await, rig.state()), (Ok(()), None));

    rig.set_pv(ReclaimPolicy::Retain);
    assert_eq!((rig.mend().await, rig.state()), (Ok(()), Some(State::Ready)));
}

#[tokio::test]
async fn mend_does_not_take_files_in_the_directory_for_a_volume_that_is_in_the_trash() {
    let rig = Rig::with_released_data().await;
    fs::rename(rig.directory(), rig.record_file().with_extension("data")).unwrap();
    fs::create_dir(rig.directory()).unwrap();
    fs::write(rig.record_file(), "").unwrap();

    assert!(rig.mend().await.unwrap_err().contains("--directory db"));

    fs::remove_dir(rig.directory()).unwrap();
    assert_eq!(rig.mend().await, Ok(()));
    rig.ask(Intent::Keep);
    until("return from the trash", || rig.state() == Some(State::Ready)).await;
    assert_eq!(rig.files(), 20);
}

#[tokio::test]
async fn mend_sets_a_damaged_record_aside_whose_directory_is_another_volumes() {
    let rig = Rig::with_released_data().await;
    let other = fs::read_to_string(rig.record_file()).unwrap().replace(NAME, "pvc-2");
    fs::write(rig.record_file().with_file_name("pvc-2.json"), other).unwrap();
    fs::write(rig.record_file(), "").unwrap();

    assert!(rig.mend().await.unwrap_err().contains("pvc-2"));

    assert_eq!((rig.mend().await, rig.state(), rig.files()), (Ok(()), None, 20));
}
