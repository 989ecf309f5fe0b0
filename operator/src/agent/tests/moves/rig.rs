//! Two agents on loopback, and a stand-in for the API server and the controller.

use localpool_api::{Bytes, CopyPlace, Incoming, Outgoing, OutgoingStep, PoolVolumeStatus, names};

use crate::agent::tests::*;

pub const TARGET: &str = "pvc-1.localpool-copy-7";

#[derive(Default)]
struct Objects {
    /// What is served, by name.
    served: BTreeMap<String, Value>,
    /// The latest status that was written to each.
    statuses: BTreeMap<String, Value>,
}

/// One end of the move.
pub struct Side {
    pub agent: Arc<Agent>,
    pub name: &'static str,
    pub spec: PoolVolumeSpec,
    generation: i64,
    objects: Arc<Mutex<Objects>>,
    root: Arc<TempDir>,
    shutdown: CancellationToken,
}

pub struct Move {
    pub source: Side,
    pub target: Side,
}

/// No status reaches an agent's cache, so each patch adds a whole one.
async fn serve(objects: Arc<Mutex<Objects>>) -> Client {
    let answer = async move |method: Method, uri: Uri, body: String| {
        let mut objects = objects.lock();
        if let Some((_, name)) = uri.path().split_once("/poolvolumes/") {
            if let Some(name) = name.strip_suffix("/status") {
                let patch: Vec<Value> = serde_json::from_str(&body).unwrap();
                let added = patch.iter().find(|it| it["path"] == "/status").unwrap();
                objects.statuses.insert(name.into(), added["value"].clone());
            }
        } else if let Some(object) = objects.served.get(uri.path().rsplit('/').next().unwrap()) {
            return (StatusCode::OK, object.to_string());
        }
        match method {
            Method::GET => {
                (StatusCode::NOT_FOUND, json!({"reason": "NotFound", "code": 404}).to_string())
            }
            _ => (StatusCode::OK, "{}".to_owned()),
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    Client::new(kube::Config::new(url.parse().unwrap()), Duration::from_secs(10)).unwrap()
}

impl Side {
    async fn new(node: &str, client: Client, objects: Arc<Mutex<Objects>>) -> Self {
        let (root, shutdown) = (Arc::new(TempDir::new().unwrap()), CancellationToken::new());
        fs::create_dir(root.path().join("kubelet")).unwrap();
        let agent = start_agent_on(node, &root, &client, &shutdown);
        let spec = PoolVolumeSpec { node: node.into(), ..PoolVolumeSpec::default() };
        let mut side = Self { agent, name: NAME, spec, generation: 0, objects, root, shutdown };
        side.spec.volume = VolumeRecord {
            pool: "fast".into(),
            path: PATH.into(),
            disk: side.come_up().await,
            directory: "db".into(),
            size: Bytes::mib(16),
            access: DirectoryAccess { mode: Mode(0o750), uid: None, gid: None },
            ..VolumeRecord::default()
        };
        side
    }

    /// Publishes the agent's port and key, and returns the identity of its disk.
    async fn come_up(&self) -> String {
        let (agent, shutdown) = (self.agent.clone(), self.shutdown.clone());
        let listener = agent.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
        let disk = || self.agent.inventory.lock().paths.get(PATH).and_then(|it| it.disk.clone());
        until("probe", || disk().is_some()).await;
        let (node, status) = (agent.node.to_string(), agent.inventory.lock().report());
        let object = json!({"metadata": {"name": node}, "spec": {}, "status": status});
        self.objects.lock().served.insert(node, object);
        tokio::spawn(async move {
            let serve = transport::serve(listener, &agent.identity, agent.clone());
            shutdown.run_until_cancelled(serve).await
        });
        disk().unwrap()
    }

    pub async fn stop(&self) {
        self.agent.long_jobs.stop();
        until("end of its jobs", || self.agent.long_jobs.running().is_empty()).await;
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.shutdown = CancellationToken::new();
        let (node, client) = (self.spec.node.as_str(), &self.agent.client);
        self.agent = start_agent_on(node, &self.root, client, &self.shutdown);
        self.ask(|_| {});
        self.come_up().await;
    }

    /// Changes the PoolVolume's spec.
    pub fn ask(&mut self, change: impl FnOnce(&mut PoolVolumeSpec)) {
        change(&mut self.spec);
        self.generation += 1;
        let mut object = PoolVolume::new(self.name, self.spec.clone());
        object.metadata.generation = Some(self.generation);
        self.deliver(Event::Put(object.into()));
    }

    pub fn step(&mut self, step: OutgoingStep) {
        self.ask(|spec| spec.outgoing.as_mut().unwrap().step = step);
    }

    pub fn delete(&self) {
        self.deliver(Event::Removed(Key::global(self.name)));
    }

    fn deliver(&self, event: Event<localpool_plan::model::VolumeCopy>) {
        let wakes = self.agent.inventory.lock().note_pool_volume(&self.agent.node, event);
        self.agent.queue.wake_in(Duration::ZERO, wakes.copies.into_iter().map(Job::Volume));
    }

    /// Waits for an answer to the present spec of which `holds` is true.
    pub async fn answer(&self, holds: impl Fn(&PoolVolumeStatus) -> bool) -> PoolVolumeStatus {
        let deadline = std::time::Instant::now() + Duration::from_secs(30);
        loop {
            let status = self.objects.lock().statuses.get(self.name).cloned();
            let status = status.map(|it| serde_json::from_value::<PoolVolumeStatus>(it).unwrap());
            match status {
                Some(it) if it.observed_generation == self.generation && holds(&it) => return it,
                other => assert!(std::time::Instant::now() < deadline, "it answers {other:?}"),
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn place(&self) -> CopyPlace {
        let (node, volume) = (self.spec.node.clone(), self.spec.volume.clone());
        CopyPlace { name: self.name.into(), node, path: volume.path, disk: volume.disk }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.root.path().join("mnt/disk").join(name)
    }

    pub fn directory(&self) -> PathBuf {
        self.file(&self.spec.volume.directory)
    }

    pub fn store(&self) -> localpool_disk::Store {
        self.agent.open_path(PATH, &self.spec.volume.disk).unwrap().store
    }

    pub fn state(&self) -> Option<State> {
        self.store().record(self.name).unwrap().map(|record| record.state)
    }

    /// Replaces the PV with one that names this copy, and has the copy's name for its UID.
    pub fn get_pv(&self, is_committed: bool) {
        let (spec, policy) = (&self.spec, ReclaimPolicy::Delete);
        let mut pv =
            json!(objects::persistent_volume(&NAME.into(), &spec.node, &spec.volume, policy));
        (pv["metadata"]["uid"], pv["status"]) = (json!(self.name), json!({"phase": "Bound"}));
        pv["metadata"]["annotations"][names::COPY] = json!(self.name);
        if !is_committed {
            pv["metadata"]["annotations"][names::UNCOMMITTED] = json!("{}");
        }
        self.objects.lock().served.insert(NAME.into(), pv);
    }
}

impl Move {
    /// A volume with a file on node1, which is asked to send it to `node`. The target is not asked yet.
    pub async fn to(node: &str) -> Self {
        let objects = Arc::<Mutex<Objects>>::default();
        let client = serve(objects.clone()).await;
        let mut source = Side::new("node1", client.clone(), objects.clone()).await;
        let mut target = match node {
            "node1" => Side {
                agent: source.agent.clone(),
                spec: source.spec.clone(),
                objects,
                root: source.root.clone(),
                shutdown: source.shutdown.clone(),
                ..source
            },
            _ => Side::new(node, client, objects).await,
        };
        (target.name, target.spec.intent) = (TARGET, Intent::Fill);
        target.spec.volume.directory = format!("{TARGET}_shop_db");
        target.spec.incoming = Some(Incoming { from: source.place(), ..Incoming::default() });

        source.ask(|spec| spec.intent = Intent::Create);
        source.answer(|it| it.phase == localpool_api::Phase::Ready).await;
        fs::write(source.directory().join("table"), "first").unwrap();
        source.get_pv(true);
        source.ask(|spec| {
            (spec.intent, spec.volume.pv_uid) = (Intent::Keep, Some(NAME.into()));
            spec.outgoing = Some(Outgoing { to: target.place(), ..Outgoing::default() });
        });
        source.answer(|it| it.phase == localpool_api::Phase::Ready).await;
        Self { source, target }
    }

    /// Replaces the PV, has the source set aside, and returns its token.
    pub async fn switch(&mut self) -> String {
        self.target.get_pv(false);
        self.source.step(OutgoingStep::SetAside);
        self.source.answer(|it| it.set_aside.is_some()).await.set_aside.unwrap()
    }
}
