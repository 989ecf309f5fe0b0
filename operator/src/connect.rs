//! The operator's connection to the API server.

use std::time::Duration;

use localpool_client::Client;

use crate::error::Error;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than a watch lasts, so that only a dead connection reaches it.
const READ_TIMEOUT: Duration = Duration::from_secs(310);

pub async fn connect() -> Result<Client, Error> {
    let mut config = kube::Config::infer().await?;
    config.read_timeout = Some(READ_TIMEOUT);
    // A plan is made afresh after a failure, and a refused eviction must not be repeated blindly.
    config.default_retry = false;
    Ok(Client::new(config, REQUEST_TIMEOUT)?)
}
