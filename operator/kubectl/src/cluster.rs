//! Blocking access to the API server, and the snapshot that the controller's planners read.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, Pod, ResourceQuota},
    policy::v1::PodDisruptionBudget,
    storage::v1::StorageClass,
};
use kube::{
    Api, Resource,
    api::{DeleteParams, ListParams, Patch, PostParams, Preconditions, Request},
    config::{KubeConfigOptions, Kubeconfig},
};
use localpool_api::{LocalStoragePool, NodePathConfig, PoolNode, PoolVolume, names};
use localpool_plan::{
    World,
    view::{Key, Meta, Object},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    cli::Connection,
    error::{Error, Result},
    output::spinner,
};

const PATIENCE: Duration = Duration::from_secs(120);

pub trait Kind: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Kind for K {}

pub struct Cluster {
    runtime: Runtime,
    client: kube::Client,
    /// From `--namespace`.
    pub chosen_namespace: Option<String>,
}

impl Cluster {
    pub fn connect(connection: &Connection) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Io("cannot start".into(), error))?;
        let options =
            KubeConfigOptions { context: connection.context.clone(), ..Default::default() };
        let client = runtime.block_on(async {
            let mut config = match (&connection.kubeconfig, &connection.context) {
                (Some(file), _) => {
                    kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options)
                        .await?
                }
                (None, Some(_)) => kube::Config::from_kubeconfig(&options).await?,
                (None, None) => kube::Config::infer().await?,
            };
            config.read_timeout = Some(Duration::from_secs(60));
            Result::<_>::Ok(kube::Client::try_from(config)?)
        })?;
        Ok(Self { runtime, client, chosen_namespace: connection.namespace.clone() })
    }

    pub fn namespace(&self) -> &str {
        self.chosen_namespace.as_deref().unwrap_or(self.client.default_namespace())
    }

    /// Whether a command may act on this namespace: on all, unless `--namespace` names one.
    pub fn includes(&self, namespace: &str) -> bool {
        self.chosen_namespace.as_ref().is_none_or(|chosen| chosen == namespace)
    }

    /// Everything that the controller decides by, as it is now.
    pub fn snapshot(&self) -> Result<World> {
        let _progress = spinner("reading the cluster".into());
        let mut world = World::default();
        macro_rules! read {
            ($($kind:ty),+) => {$(self.read::<$kind>(&mut world)?;)+};
        }
        read!(LocalStoragePool, NodePathConfig, PoolNode, PoolVolume, StorageClass, Node, Pod);
        read!(PersistentVolume, PersistentVolumeClaim, PodDisruptionBudget, StatefulSet);
        let agent = world.pods().find(|pod| pod.agent).map(|pod| pod.meta.key.namespace.clone());
        world.install.namespace = agent.unwrap_or_default();
        Ok(world)
    }

    fn read<K: Kind + Into<Object>>(&self, world: &mut World) -> Result {
        self.each::<K>(ListParams::default(), |object| drop(world.put(object)))
    }

    pub fn list<K: Kind>(&self, selection: ListParams) -> Result<Vec<K>> {
        let mut all = Vec::new();
        self.each(selection, |object| all.push(object))?;
        Ok(all)
    }

    fn each<K: Kind>(&self, selection: ListParams, mut take: impl FnMut(K)) -> Result {
        let (api, mut page) = (Api::<K>::all(self.client.clone()), selection.limit(500));
        loop {
            let list = match self.runtime.block_on(api.list(&page)).map_err(Error::from) {
                Err(error) if error.has_code(404) && K::group(&()) == names::DRIVER => {
                    return Err(Error::NotInstalled(K::plural(&()).into()));
                }
                other => other?,
            };
            list.items.into_iter().for_each(&mut take);
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    fn send<K: Kind, T: DeserializeOwned>(
        &self,
        namespace: &str,
        build: impl FnOnce(Request) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T> {
        let url = K::url_path(&(), Some(namespace).filter(|name| !name.is_empty()));
        let request = build(Request::new(url)).map_err(kube::Error::BuildRequest)?;
        Ok(self.runtime.block_on(self.client.request(request))?)
    }

    /// A name that no object can have is not sent.
    pub fn get<K: Kind>(&self, key: &Key) -> Result<Option<K>> {
        if !key.is_valid() {
            return Ok(None);
        }
        unless(404, self.send::<K, K>(&key.namespace, |r| r.get(&key.name, &Default::default())))
    }

    /// `None` if the name is taken.
    pub fn create<K: Kind>(&self, object: &K) -> Result<Option<K>> {
        let (key, body) = (Key::of(object.meta()), serde_json::to_vec(object)?);
        unless(409, self.send::<K, K>(&key.namespace, |r| r.create(&Default::default(), body)))
    }

    /// Has the API server check a create and store nothing. Returns its objection, if it has one.
    pub fn dry_run<K: Kind>(&self, object: &K) -> Result<Option<Box<kube::core::Status>>> {
        let (key, body) = (Key::of(object.meta()), serde_json::to_vec(object)?);
        let options = PostParams { dry_run: true, ..Default::default() };
        match self.send::<K, K>(&key.namespace, |r| r.create(&options, body)) {
            Err(Error::Api(error)) => match *error {
                kube::Error::Api(status) => Ok(Some(status)),
                other => Err(other.into()),
            },
            other => other.map(|_| None),
        }
    }

    pub fn quotas(&self, namespace: &str) -> Result<Vec<ResourceQuota>> {
        let api = Api::<ResourceQuota>::namespaced(self.client.clone(), namespace);
        Ok(self.runtime.block_on(api.list(&ListParams::default()))?.items)
    }

    /// Applies a merge patch to this object, and to no namesake.
    pub fn patch<K: Kind>(&self, meta: &Meta, mut patch: Value) -> Result<K> {
        patch["metadata"]["uid"] = json!(meta.uid);
        let (key, patch) = (&meta.key, Patch::Merge(patch));
        self.send::<K, K>(&key.namespace, |r| r.patch(&key.name, &Default::default(), &patch))
    }

    /// Deletes this object, if it is still there.
    pub fn delete<K: Kind>(&self, meta: &Meta, options: DeleteParams) -> Result {
        let uid = Preconditions { uid: Some(meta.uid.clone()), resource_version: None };
        let (key, options) = (&meta.key, options.preconditions(uid));
        let outcome = self.send::<K, Value>(&key.namespace, |r| r.delete(&key.name, &options));
        unless(409, unless(404, outcome)).map(drop)
    }

    /// Deletes this object, and fails with a conflict if it has changed since it was read.
    pub fn delete_unchanged<K: Kind>(&self, meta: &Meta) -> Result {
        let (uid, resource_version) = (Some(meta.uid.clone()), meta.version.clone());
        let options =
            DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        self.send::<K, Value>(&meta.key.namespace, |r| r.delete(&meta.key.name, &options)).map(drop)
    }

    pub fn await_gone<K: Kind>(&self, meta: &Meta) -> Result {
        self.wait(&format!("{} {} to go", K::kind(&()), meta.key), || {
            let live = self.get::<K>(&meta.key)?;
            Ok(live.is_none_or(|live| live.meta().uid.as_ref() != Some(&meta.uid)).then_some(()))
        })
    }

    pub fn wait<T>(&self, what: &str, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if let Some(found) = look()? {
                return Ok(found);
            }
            std::thread::sleep(
                (start.elapsed() / 4).max(Duration::from_millis(20)).min(Duration::from_secs(1)),
            );
        }
        Err(Error::TimedOut(what.into()))
    }

    /// Asks each of these pods of localpool for a JSON document, through the API server's proxy.
    pub fn ask_pods<T: DeserializeOwned>(&self, pods: &[&Key], path: &str) -> Vec<Result<T>> {
        let ask = |pod: &&Key| {
            let url =
                format!("/api/v1/namespaces/{}/pods/{}:8080/proxy{path}", pod.namespace, pod.name);
            async move {
                let request = http::Request::get(url).body(Vec::new());
                let answer = self.client.request(request.map_err(kube::Error::HttpError)?);
                let answer = tokio::time::timeout(Duration::from_secs(5), answer).await;
                Ok(answer.map_err(|_| Error::Refused("no answer in 5s".into()))??)
            }
        };
        let asked = futures::stream::iter(pods).map(ask).buffered(16);
        self.runtime.block_on(asked.collect())
    }
}

fn unless<T>(code: u16, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.has_code(code) => Ok(None),
        other => other.map(Some),
    }
}
