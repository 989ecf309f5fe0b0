//! The cluster's certificate authority, and kubeconfigs signed by it.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::addresses::{API_SERVICE_ADDRESS, CONTROL_PLANE_ADDRESS};
use crate::host::error::Result;
use crate::host::files;
use crate::host::process::Run;
use crate::state::SandboxDir;

pub struct Pki {
    dir: PathBuf,
}

impl Pki {
    pub fn of(sandbox: &SandboxDir) -> Self {
        Self { dir: sandbox.cluster_dir().join("pki") }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.join(file)
    }

    pub fn create(&self) -> Result {
        // The system's openssl.cnf would add extensions of its own.
        files::write(self.path("openssl.cnf"), "[req]\ndistinguished_name = name\n[name]\n")?;
        self.request("ca", "/CN=localpool-sandbox")
            .args(["-addext", "basicConstraints=critical,CA:TRUE"])
            .args(["-addext", "keyUsage=critical,keyCertSign"])
            .run()?;
        let names = format!(
            "subjectAltName=IP:127.0.0.1,IP:{CONTROL_PLANE_ADDRESS},IP:{API_SERVICE_ADDRESS},\
             DNS:kubernetes.default.svc"
        );
        self.signed("apiserver", "/CN=kube-apiserver", "serverAuth")
            .args(["-addext", &names])
            .run()?;
        self.openssl("ecparam -name prime256v1 -genkey -noout -out service-accounts.key").run()?;
        self.issue_client("admin", "/O=system:masters/CN=admin")
    }

    pub fn issue_client(&self, name: &str, subject: &str) -> Result {
        self.signed(name, subject, "clientAuth").run().map(drop)
    }

    /// A kubeconfig that refers to no other file.
    pub fn kubeconfig(&self, client: &str, server: &str) -> Result<String> {
        let embed = |file: &str| self.openssl(&format!("base64 -A -in {file}")).run();
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": client}}],
            "clusters": [{"name": "sandbox", "cluster": {
                "server": format!("https://{server}"),
                "certificate-authority-data": embed("ca.crt")?.trim(),
            }}],
            "users": [{"name": client, "user": {
                "client-certificate-data": embed(&format!("{client}.crt"))?.trim(),
                "client-key-data": embed(&format!("{client}.key"))?.trim(),
            }}],
        });
        Ok(serde_json::to_string_pretty(&config)?)
    }

    fn signed(&self, name: &str, subject: &str, usage: &str) -> Command {
        let mut command = self.request(name, subject);
        command.args(["-CA", "ca.crt", "-CAkey", "ca.key", "-addext"]);
        command.arg(format!("extendedKeyUsage={usage}"));
        command
    }

    fn request(&self, name: &str, subject: &str) -> Command {
        self.openssl(&format!(
            "req -config openssl.cnf -x509 -days 365 -nodes -subj {subject} -newkey ec \
             -pkeyopt ec_paramgen_curve:prime256v1 -keyout {name}.key -out {name}.crt"
        ))
    }

    fn openssl(&self, words: &str) -> Command {
        let mut command = Command::new("openssl");
        command.current_dir(&self.dir).args(words.split_whitespace());
        command
    }
}
