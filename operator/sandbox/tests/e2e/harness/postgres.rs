//! PostgreSQL under load, and the checks that it has lost nothing.
//!
//! The server is a StatefulSet with a claim for its data, and mostly one for its WAL. The client is a pod
//! with no volume, so what it notes of its commits is safe from whatever happens to the server's.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

use super::case::Case;
use super::cluster::api::*;
use super::cluster::objects::*;
use super::wait::until;

const IMAGE: &str = "postgres:sandbox";
/// The smallest XFS image.
const CLAIM_SIZE: &str = "300Mi";
/// With so little WAL, checkpoints are frequent, and segments are renamed and reused all the time.
const SERVE: &str = r#"
if ! test -e $PGDATA; then
    initdb --no-locale --no-sync --data-checksums $(test -d /wal && echo --waldir=/wal/pg_wal) --wal-segsize=1
    echo 'host all all all trust' >>$PGDATA/pg_hba.conf
fi
exec postgres -c 'listen_addresses=*' -c unix_socket_directories=/tmp -c jit=off \
    -c shared_buffers=16MB -c min_wal_size=2MB -c max_wal_size=4MB -c checkpoint_warning=0"#;
/// Works on the server that the file `host` names, and says in `idle` when there is none.
/// pgbench logs a line for each commit. psql prints each row's ID once that is committed.
const WORK: &str = r#"cd /tmp; trap exit TERM; touch acknowledged; mkdir logs
insert='INSERT INTO ledger SELECT gen_random_uuid() FROM pg_sleep(0.02) RETURNING id;'
while :; do
    if ! PGHOST=$(cat host 2>/dev/null); then touch idle; sleep 0.1; continue; fi
    export PGHOST
    pgbench --no-vacuum --client=2 --rate=100 --time=2 --log --log-prefix=logs/$((run += 1)) &
    yes "$insert" | head -80 | psql -qAt -v ON_ERROR_STOP=1 >>acknowledged || sleep 0.5
    wait
done"#;
/// Each of pgbench's transactions adds the same amount to all four.
const BALANCES: &str = "SELECT sum(abalance) FROM pgbench_accounts
    UNION ALL SELECT sum(tbalance) FROM pgbench_tellers
    UNION ALL SELECT sum(bbalance) FROM pgbench_branches
    UNION ALL SELECT sum(delta) FROM pgbench_history";

/// Two imports of one image on a node would get in each other's way.
static IMPORT: Mutex<()> = Mutex::new(());

/// What the client has been told is committed.
pub struct Acknowledged {
    /// The IDs of rows of the table `ledger`.
    pub rows: BTreeSet<String>,
    /// How many of pgbench's transactions.
    pub transactions: usize,
}

/// A server with one replica. Its pod is `<name>-0`, with the claims `data-<name>-0` and
/// `wal-<name>-0`. If those exist already, it starts from what they hold.
pub struct Postgres<'a> {
    case: &'a Case,
    pub pod: String,
    pub data_claim: String,
    pub wal_claim: String,
    volumes: &'static [&'static str],
    nodes: Vec<String>,
}

impl<'a> Postgres<'a> {
    /// Starts a server that can run on `nodes` only, with claims of the case's pool.
    pub fn start(case: &'a Case, name: &str, nodes: &[&str]) -> Self {
        Self::start_with(case, name, nodes, &["data", "wal"])
    }

    /// The same with its WAL among its data, so that one instant of one claim is a whole database.
    pub fn start_on_one_claim(case: &'a Case, name: &str, nodes: &[&str]) -> Self {
        Self::start_with(case, name, nodes, &["data"])
    }

    fn start_with(
        case: &'a Case,
        name: &str,
        nodes: &[&str],
        volumes: &'static [&'static str],
    ) -> Self {
        let importing = IMPORT.lock().unwrap_or_else(PoisonError::into_inner);
        SANDBOX.load_postgres(nodes).unwrap();
        drop(importing);
        let server = Self::apply(case, name, nodes, volumes);
        server.node();
        server
    }

    fn apply(case: &'a Case, name: &str, nodes: &[&str], volumes: &'static [&'static str]) -> Self {
        let template = |name: &&str| json!({"metadata": {"name": name}, "spec": case.claim(name, CLAIM_SIZE)["spec"]});
        let pod = pod(name, volumes).spec(only_on(nodes)).spec(container(json!({
            "image": IMAGE,
            "command": ["sh", "-ec", SERVE],
            "env": environment(case, &[("PGDATA", "/data/pgdata"), ("PGHOST", "/tmp")]),
            // A probe that gives up during a pause would put an error in the server's log.
            "readinessProbe": {
                "exec": {"command": ["pg_isready", "--timeout=0"]},
                "periodSeconds": 1,
                "timeoutSeconds": 90,
            },
        })));
        let pod = pod.spec(json!({"volumes": null, "terminationGracePeriodSeconds": 30}));
        let templates =
            json!({"volumeClaimTemplates": Vec::from_iter(volumes.iter().map(template))});
        case.apply(workload(STATEFUL_SET, 1, &pod).spec(templates));
        let [pod, data_claim, wal_claim] = ["", "data-", "wal-"].map(|it| format!("{it}{name}-0"));
        let nodes = nodes.iter().map(|node| node.to_string()).collect();
        Self { case, pod, data_claim, wal_claim, volumes, nodes }
    }

    /// Applies a server like this one, and does not wait for it.
    pub fn apply_another(&self, name: &str) -> Self {
        Self::apply(
            self.case,
            name,
            &Vec::from_iter(self.nodes.iter().map(String::as_str)),
            self.volumes,
        )
    }

    /// Deletes the server with its data, and waits until that has gone.
    pub fn remove(self) {
        let pv = self.case.bound(&self.data_claim);
        self.case.all(STATEFUL_SET).delete(self.pod.trim_end_matches("-0"));
        self.case.all(CLAIM).delete(&self.data_claim);
        self.case.gone(PV, name_of(&pv));
    }

    /// The errors in its log since it was given its database.
    pub fn errors(&self) -> Vec<String> {
        let log = self.case.kubectl(&format!("logs {}", self.pod));
        // Until then its readiness probe asks for one that does not exist, or asks too early.
        let is_expected =
            |line: &str| line.ends_with("does not exist") || line.ends_with("starting up");
        let is_error = |line: &&str| {
            ["ERROR:", "FATAL:", "PANIC:"].iter().any(|it| line.contains(it)) && !is_expected(line)
        };
        log.lines().filter(is_error).map(Into::into).collect()
    }

    /// Waits until the server is Ready, and returns its node.
    #[track_caller]
    pub fn node(&self) -> String {
        self.case.running(&self.pod)
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.case.sh(&self.pod, &format!("psql -qAt -v ON_ERROR_STOP=1 <<'END'\n{sql}\nEND"))
    }

    /// Creates the tables, and starts a client. Returns once that is committing.
    pub fn put_under_load(&self) -> Client<'a> {
        let case = self.case;
        case.sh(&self.pod, r#"psql --dbname=postgres -c "CREATE DATABASE \"$PGDATABASE\"""#);
        case.sh(&self.pod, "pgbench --initialize --quiet --scale=2");
        self.query("CREATE TABLE ledger (id uuid PRIMARY KEY); CREATE EXTENSION amcheck");

        let client = Client { case, pod: format!("client-of-{}", self.pod) };
        let work = container(json!({
            "image": IMAGE,
            "command": ["sh", "-c", WORK],
            "env": environment(case, &[("PGCONNECT_TIMEOUT", "2")]),
        }));
        case.apply(pod(&client.pod, &[]).spec(only_on(&[&self.node()])).spec(work));
        case.running(&client.pod);
        client.connect(self);
        client
    }

    /// Fails unless it has all of these commits, its balances add up, and its tables and indexes
    /// are sound.
    #[track_caller]
    pub fn assert_holds(&self, acknowledged: &Acknowledged) {
        assert_eq!(self.defects(acknowledged), [""; 0]);
    }

    /// What [`Self::assert_holds`] would fail for.
    #[track_caller]
    pub fn defects(&self, acknowledged: &Acknowledged) -> Vec<String> {
        self.node();
        let check = "pg_amcheck --heapallindexed --parent-check 2>&1 || echo $?";
        let damage = self.case.sh(&self.pod, check);
        if !damage.is_empty() {
            return vec![format!("pg_amcheck is not clean: {damage}")];
        }
        let rows = self.query("SELECT id FROM ledger").lines().map(Into::into).collect();
        let lost: Vec<_> = acknowledged.rows.difference(&rows).collect();
        let found: usize = self.query("SELECT count(*) FROM pgbench_history").parse().unwrap();
        let expected = acknowledged.transactions;
        let sums: Vec<i64> = self.query(BALANCES).lines().map(|sum| sum.parse().unwrap()).collect();
        let defects = [
            (!lost.is_empty()).then(|| format!("acknowledged rows are lost: {lost:?}")),
            (found < expected)
                .then(|| format!("{found} of pgbench's {expected} transactions are left")),
            (sums != [sums[0]; 4]).then(|| format!("the balances differ: {sums:?}")),
        ];
        defects.into_iter().flatten().collect()
    }
}

/// A pod that runs pgbench, and inserts rows one by one.
pub struct Client<'a> {
    case: &'a Case,
    pod: String,
}

impl Client<'_> {
    /// Gives it the server's present address, since the sandbox has no Services. Returns once both
    /// kinds of commit have been acknowledged from there.
    #[track_caller]
    pub fn connect(&self, server: &Postgres) {
        let before = self.stop();
        server.node();
        let address = &self.case.get(POD, &server.pod)["status"]["podIP"];
        self.case.sh(&self.pod, &format!("cd /tmp; echo {address} >next; mv next host"));
        let counts = || {
            let now = self.acknowledged();
            (now.rows.len() - before.rows.len(), now.transactions - before.transactions)
        };
        until("new commits", counts, |&(rows, transactions)| rows > 0 && transactions > 0);
    }

    /// What has been acknowledged so far. The client goes on.
    #[track_caller]
    pub fn acknowledged(&self) -> Acknowledged {
        let script = "cd /tmp; find logs -type f -exec cat {} + | wc -l; cat acknowledged";
        let output = self.case.sh(&self.pod, script);
        let mut lines = output.lines();
        let transactions = lines.next().unwrap().parse().unwrap();
        Acknowledged { rows: lines.map(Into::into).collect(), transactions }
    }

    /// The lines in which pgbench or psql have complained.
    pub fn errors(&self) -> Vec<String> {
        let log = self.case.kubectl(&format!("logs {}", self.pod));
        log.lines().filter(|line| line.to_lowercase().contains("error")).map(Into::into).collect()
    }

    /// Lets it finish what it has begun, and returns all that has been acknowledged.
    #[track_caller]
    pub fn stop(&self) -> Acknowledged {
        self.case.sh(&self.pod, "rm -f /tmp/host /tmp/idle");
        let is_idle = || self.case.try_sh(&self.pod, "test -e /tmp/idle");
        until("the client to stop", is_idle, Result::is_ok).unwrap();
        self.acknowledged()
    }
}

/// The database is named after the test, so that a client cannot write to another test's server
/// which has been given its own server's old address.
fn environment(case: &Case, more: &[(&str, &str)]) -> Value {
    let all = [&[("PGDATABASE", case.name.as_str())], more].concat();
    all.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}
