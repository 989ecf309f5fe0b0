//! The target's side: connects to a source, and asks for a copy.

use std::{io, net::SocketAddr, time::Duration};

use localpool_api::TransferEndpoint;
use rustls::pki_types::ServerName;
use tokio::{io::BufReader, net::TcpStream, time::timeout};
use tokio_rustls::client::TlsStream;

use super::{
    greeting::{self, GREETING_PATIENCE, Reply, Request},
    tls::Identity,
};

/// The source asks the API server and its disk before it replies.
const REPLY_PATIENCE: Duration = GREETING_PATIENCE.saturating_mul(4);

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("that is not an IP address and port")]
    Address,
    #[error("it does not answer; allow TCP to that port between the agents' pods")]
    Silent,
    #[error("its TLS key is not the one in its PoolNode, which is normal just after it restarts")]
    OtherKey,
    #[error("it refuses: {0}")]
    Refused(String),
    #[error("{0}; check that it runs, and allow TCP to that port between the agents' pods")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] rustls::Error),
}

/// Returns a connection on which the source at `endpoint` has agreed to `request`.
pub async fn dial(
    identity: &Identity,
    endpoint: &TransferEndpoint,
    request: &Request,
) -> Result<TlsStream<BufReader<TcpStream>>, DialError> {
    let address: SocketAddr = endpoint.address.parse().map_err(|_| DialError::Address)?;
    let connector = identity.connector(&endpoint.public_key)?;
    let greet = async {
        let stream = greeting::prepare(TcpStream::connect(address).await?)?;
        let connecting = connector.connect(ServerName::from(address.ip()), stream);
        let mut stream = connecting.await.map_err(handshake_error)?;
        greeting::write(&mut stream, request).await?;
        Ok::<_, DialError>(stream)
    };
    let mut stream = timeout(GREETING_PATIENCE, greet).await.map_err(|_| DialError::Silent)??;
    let reply = timeout(REPLY_PATIENCE, greeting::read::<Reply>(&mut stream));
    match reply.await.map_err(|_| DialError::Silent)??.refusal {
        Some(why) => Err(DialError::Refused(why)),
        None => Ok(stream),
    }
}

fn handshake_error(error: io::Error) -> DialError {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => DialError::OtherKey,
        _ => error.into(),
    }
}
