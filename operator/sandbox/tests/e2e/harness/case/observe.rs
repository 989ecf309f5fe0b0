//! What a test waits for and looks at.

use localpool_api::names;
use serde_json::Value;

use super::fixture::Case;
use crate::harness::cluster::api::*;
use crate::harness::cluster::objects::{placed, pod, requesting};
use crate::harness::wait::until;

impl Case {
    /// Polls an object until `accept` is true of it, and returns it. A missing object is `null`.
    #[track_caller]
    pub fn wait(&self, kind: Kind, name: &str, accept: impl Fn(&Value) -> bool) -> Value {
        let observe = || WithoutManagedFields(self.get(kind, name));
        until(&format!("{} {name}", kind.name), observe, |seen| accept(&seen.0)).0
    }

    /// Waits until an object no longer exists.
    #[track_caller]
    pub fn gone(&self, kind: Kind, name: &str) {
        self.wait(kind, name, Value::is_null);
    }

    /// Deletes an object and waits until it has gone.
    #[track_caller]
    pub fn remove(&self, kind: Kind, name: &str) {
        self.all(kind).delete(name);
        self.gone(kind, name);
    }

    /// Waits until a pod is Ready, and returns its node.
    #[track_caller]
    pub fn running(&self, pod: &str) -> String {
        text(&self.wait(POD, pod, is_running)["spec"]["nodeName"]).into()
    }

    /// Applies a pod with these claims, and returns its node once it runs.
    #[track_caller]
    pub fn run(&self, name: &str, claims: &[&str]) -> String {
        self.apply(pod(name, claims));
        self.running(name)
    }

    /// Waits until a workload has exactly so many pods, all running.
    #[track_caller]
    pub fn replicas(&self, app: &str, count: usize) -> Vec<Value> {
        let observe = || self.all(POD).select(&format!("app={app}"));
        until(app, observe, |pods| pods.len() == count && pods.iter().all(is_running))
    }

    /// Waits until a claim is Bound, and returns its PV.
    #[track_caller]
    pub fn bound(&self, claim: &str) -> Value {
        let claim = self.wait(CLAIM, claim, |claim| claim["status"]["phase"] == "Bound");
        PV.all().get(text(&claim["spec"]["volumeName"]))
    }

    /// Creates a claim that is already assigned to `node`, so that it needs no pod. Returns its PV
    /// once it is Bound.
    #[track_caller]
    pub fn place(&self, claim: &str, size: &str, node: &str) -> Value {
        self.apply(placed(self.claim(claim, size), node));
        self.bound(claim)
    }

    /// Waits until localpool marks a claim with this state and reason, and returns its message.
    #[track_caller]
    pub fn state(&self, claim: &str, state: &str, reason: &str) -> String {
        let accept = |claim: &Value| {
            claim["metadata"]["labels"][names::STATE] == state
                && annotation(claim, names::REASON) == reason
        };
        annotation(&self.wait(CLAIM, claim, accept), names::MESSAGE).into()
    }

    #[track_caller]
    pub fn has_capacity(&self, claim: &str, size: &str) -> Value {
        self.wait(CLAIM, claim, |claim| claim["status"]["capacity"]["storage"] == size)
    }

    /// Changes a claim's storage request.
    pub fn request(&self, claim: &str, size: &str) {
        self.all(CLAIM).patch(claim, requesting(size));
    }

    /// The events of an object so far, oldest first, as `Type Reason: message`.
    pub fn events(&self, object: &str) -> Vec<String> {
        let mut events = self.all(EVENT).list();
        events.retain(|event| event["involvedObject"]["name"] == object);
        events.sort_by_key(|it| text(&it["metadata"]["resourceVersion"]).parse::<u64>().ok());
        let line = |event: &Value| {
            let [kind, reason, message] = ["type", "reason", "message"].map(|it| text(&event[it]));
            format!("{kind} {reason}: {message}")
        };
        events.iter().map(line).collect()
    }

    /// Waits for an event whose line contains `part`.
    #[track_caller]
    pub fn event(&self, object: &str, part: &str) -> String {
        let what = format!("an event of {object} with {part:?}");
        let events = until(&what, || self.events(object), |it| it.join("\n").contains(part));
        events.into_iter().rfind(|line| line.contains(part)).unwrap()
    }

    /// Waits until `doctor` fails with a line that has all of `parts`, and returns that line.
    #[track_caller]
    pub fn doctor_names(&self, parts: &[&str]) -> String {
        let observe = || self.try_kubectl("localpool doctor").err().unwrap_or_default();
        let find = |report: &String| {
            report.lines().find(|line| parts.iter().all(|it| line.contains(it))).map(String::from)
        };
        find(&until(&format!("doctor to name {parts:?}"), observe, |it| find(it).is_some()))
            .unwrap()
    }

    /// Waits until a PoolNode lists a volume in `status.strays`, the volumes that have no PV, with
    /// this `kind`.
    #[track_caller]
    pub fn listed(&self, node: &str, volume: &str, kind: &str) {
        let is_it = |stray: &Value| stray["name"] == volume && stray["kind"] == kind;
        self.wait(POOL_NODE, node, |it| items(&it["status"]["strays"]).iter().any(is_it));
    }

    /// Waits until the condition `which` is `True` with a message that contains `part`, and returns
    /// the message.
    #[track_caller]
    pub fn reports(&self, kind: Kind, name: &str, which: &str, part: &str) -> String {
        let message = |object: &Value| text(&condition(object, which)["message"]).to_owned();
        message(&self.wait(kind, name, |it| is(it, which) && message(it).contains(part)))
    }
}

pub fn is_running(pod: &Value) -> bool {
    is(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null()
}

pub fn node_of(pv: &Value) -> &str {
    annotation(pv, names::NODE_NAME)
}

/// Where a PV's data is on its node.
pub fn directory_of(pv: &Value) -> String {
    format!("{}/{}", annotation(pv, names::PATH), annotation(pv, names::DIRECTORY))
}

/// Asserts that `message` contains each of `parts`.
#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

/// An object, printed without its managed fields.
struct WithoutManagedFields(Value);

impl std::fmt::Debug for WithoutManagedFields {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut object = self.0.clone();
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        write!(out, "{object}")
    }
}
