//! kubectl's flags for choosing a cluster and a user.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use localpool_api::Span;

use crate::error::{Error, Result};

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// Only this namespace [default: the context's for a named claim or pod and for `volumes`;
    /// otherwise all]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig cluster [default: the context's]
    #[arg(long, global = true)]
    cluster: Option<String>,
    /// The kubeconfig user [default: the context's]
    #[arg(long, global = true)]
    user: Option<String>,
    /// Act as this user or service account
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// Act as a member of this group; can be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
    /// Act with this UID
    #[arg(long, global = true, value_name = "UID", requires = "as_user")]
    as_uid: Option<String>,
    /// The address of the API server
    #[arg(short, long, global = true, value_name = "URL", value_parser = server)]
    server: Option<http::Uri>,
    /// A bearer token for the API server
    #[arg(long, global = true)]
    token: Option<String>,
    /// The certificate of the authority that signed the API server's
    #[arg(long, global = true, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,
    /// A client certificate
    #[arg(long, global = true, value_name = "FILE", requires = "client_key")]
    client_certificate: Option<String>,
    /// Its key
    #[arg(long, global = true, value_name = "FILE", requires = "client_certificate")]
    client_key: Option<String>,
    /// The name to expect in the API server's certificate
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Do not check the API server's certificate, which is unsafe
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,
    /// How long to wait for one request, like 10s; 0 waits for ever
    #[arg(long, global = true, value_name = "TIME", default_value = "60s", value_parser = timeout)]
    pub request_timeout: Duration,
}

impl Connection {
    /// The kubeconfig's settings, with those of the flags in their place.
    pub async fn config(&self) -> Result<kube::Config> {
        let names_an_entry =
            self.context.is_some() || self.cluster.is_some() || self.user.is_some();
        let mut config = match (self.read_kubeconfig(names_an_entry).await, &self.server) {
            // The flags alone can say everything.
            (Err(_), Some(server)) if !names_an_entry => kube::Config::new(server.clone()),
            (config, _) => config?,
        };
        config.cluster_url = self.server.clone().unwrap_or(config.cluster_url);
        if let Some(file) = &self.certificate_authority {
            (config.root_cert, config.root_cert_file) = (None, Some(file.clone()));
        }
        config.tls_server_name = self.tls_server_name.clone().or(config.tls_server_name);
        config.accept_invalid_certs =
            self.insecure_skip_tls_verify.unwrap_or(config.accept_invalid_certs);
        if self.token.is_some() || self.client_certificate.is_some() {
            config.auth_info = AuthInfo {
                token: self.token.clone().map(Into::into),
                client_certificate: self.client_certificate.clone(),
                client_key: self.client_key.clone(),
                impersonate: config.auth_info.impersonate,
                impersonate_uid: config.auth_info.impersonate_uid,
                impersonate_groups: config.auth_info.impersonate_groups,
                ..AuthInfo::default()
            };
        }
        if let Some(user) = &self.as_user {
            config.auth_info.impersonate = Some(user.clone());
            config.auth_info.impersonate_uid.clone_from(&self.as_uid);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(config)
    }

    async fn read_kubeconfig(&self, names_an_entry: bool) -> Result<kube::Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
        };
        let kubeconfig = match &self.kubeconfig {
            Some(file) => Kubeconfig::read_from(file)?,
            None if names_an_entry => Kubeconfig::read()?,
            None => return Ok(kube::Config::infer().await?),
        };
        // kube would go on without credentials.
        if let Some(user) = &self.user
            && kubeconfig.auth_infos.iter().all(|it| it.name != *user)
        {
            return Err(Error::UnknownUser(user.clone()));
        }
        Ok(kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?)
    }
}

fn server(text: &str) -> Result<http::Uri, &'static str> {
    let url = if text.contains("://") { text.into() } else { format!("https://{text}") };
    url.parse().map_err(|_| "write an address like https://10.0.0.1:6443")
}

/// As in kubectl, a bare number is seconds.
fn timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().map(Duration::from_secs).ok();
    let time = seconds.or_else(|| Some(text.parse::<Span>().ok()?.duration()));
    let time = time.ok_or("write a time like 10s or 2m")?;
    Ok(if time.is_zero() { Duration::MAX } else { time })
}
