//! The alert rules and the dashboard, against a real Prometheus.

use std::{
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use localpool_sandbox::{Run, program, workspace};

use crate::harness::*;

fn monitoring(file: &str) -> PathBuf {
    workspace().join("operator/deploy/monitoring").join(file)
}

struct Prometheus {
    server: Child,
    address: String,
    _files: tempfile::TempDir,
}

impl Prometheus {
    /// It reaches the pods through the API server, since nothing else leads into the sandbox.
    fn scraping_the_operator(case: &Case) -> Self {
        let files = tempfile::tempdir().unwrap();
        case.kubectl("create clusterrole scraper --verb=get --resource=pods/proxy --dry-run=client -o yaml | kubectl apply -f -");
        case.kubectl(&format!("create rolebinding scraper -n {SYSTEM} --clusterrole=scraper --serviceaccount={}:default --dry-run=client -o yaml | kubectl apply -f -", case.name));
        let server = case.server().replace("https://", "");
        let target = |pod: Value| {
            let path = format!("{}/{}:8080/proxy/metrics", POD.within(SYSTEM).0, name_of(&pod));
            json!({"targets": [server], "labels": {"__metrics_path__": path, "pod": name_of(&pod)}})
        };
        let pods = pods_of("agent").into_iter().chain(pods_of("controller"));
        let config = json!({"global": {"scrape_interval": "2s"}, "scrape_configs": [{
            "job_name": "localpool",
            "scheme": "https",
            "tls_config": {"insecure_skip_verify": true},
            "authorization": {"credentials": case.kubectl("create token default")},
            "static_configs": pods.map(target).collect::<Vec<_>>(),
        }]});
        std::fs::write(files.path().join("prometheus.yml"), config.to_string()).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let server = Command::new(program("prometheus").unwrap())
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
            .args(["--web.listen-address", &address])
            .current_dir(&files)
            .stderr(Stdio::null())
            .spawn();
        Self { server: server.unwrap(), address, _files: files }
    }

    fn query(&self, expression: &str) -> Vec<Value> {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--noproxy",
            "*",
            "--data-urlencode",
            &format!("query={expression}"),
        ]);
        let answer = curl.arg(format!("http://{}/api/v1/query", self.address)).run();
        let answer: Value = serde_json::from_str(&answer.unwrap_or_default()).unwrap_or_default();
        items(&answer["data"]["result"]).to_vec()
    }

    #[track_caller]
    fn finds(&self, expression: &str) {
        until(expression, || self.query(expression), |series| !series.is_empty());
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_for_its_fault() {
    let mut promtool = Command::new(program("promtool").unwrap());
    let output = promtool.args(["test", "rules"]).arg(monitoring("alerts-test.yaml")).run();
    assert_says(&output.unwrap(), &["SUCCESS"]);
}

#[test]
#[ignore = "needs the sandbox"]
fn every_dashboard_query_and_every_alerts_metric_has_data() {
    let case = Case::new("metrics");
    case.serve_path(json!({"resize": {"auto": {"limit": "512Ki"}}}), json!({"capacity": "100Mi"}));
    case.with_data("data", "8Mi");
    case.with_data("small", "512Ki");
    case.apply(placed(case.claim("big", "1Gi"), "node1"));
    case.start_move("big", json!({"claims": ["big"]}));
    let prometheus = Prometheus::scraping_the_operator(&case);

    prometheus
        .finds(r#"localpool_volume_used_bytes{claim_namespace="metrics", claim="data"} >= 2^20"#);
    prometheus.finds(r#"localpool_volume_used_inodes{claim_namespace="metrics"} == 2"#);
    prometheus.finds(r#"localpool_pool_free_bytes{pool="metrics"} == 291.5 * 2^20"#);
    prometheus.finds(r#"sum(localpool_path_free_bytes{pool="metrics"}) == 291.5 * 2^20"#);
    prometheus.finds(r#"localpool_claims{pool="metrics", state="pending", reason="NoRoom"} == 1"#);
    prometheus.finds(r#"localpool_claim_degraded{claim_namespace="metrics", claim="small", reason="OverSize"} == 1"#);
    prometheus.finds(r#"localpool_moves{phase="Waiting", reason="UnknownClaim", fault="true"}"#);
    prometheus.finds(r#"localpool_move_total_bytes{move_namespace="metrics", move="big"} == 0"#);
    prometheus.finds(r#"localpool_operation_duration_seconds_count{operation="mount"} > 0"#);

    let read = |file| std::fs::read_to_string(monitoring(file)).unwrap();
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    assert!(targets.map(|target| prometheus.finds(text(&target["expr"]))).count() >= 10);
    let alerts = read("alerts.yaml");
    let words = alerts.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    assert!(
        words.filter(|word| word.starts_with("localpool_")).map(|it| prometheus.finds(it)).count()
            >= 8
    );
}
