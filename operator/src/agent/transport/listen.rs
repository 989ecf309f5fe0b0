//! The source's side: accepts connections, finds out whose they are, and serves those that may read.

use std::{convert::Infallible, io, os::unix::net::UnixStream, sync::Arc, time::Duration};

use localpool_api::NodeName;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{
    carry::{LONGEST_FRAME, carry, socket_pair},
    greeting::{self, GREETING_PATIENCE, Reply, Request},
    peer_keys::{KeyReading, PeerKeys},
    tls::{self, Identity},
};

/// The connections that have yet to be served or refused. More wait in the kernel's backlog.
pub(super) const GREETINGS_AT_ONCE: usize = 32;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// What an agent has to offer to other agents.
pub trait Source: Send + Sync + 'static {
    /// Whether any copy is to be sent to `node`. This must cost no request.
    fn sends_to(&self, node: &NodeName) -> bool;

    /// Reads the key in that node's PoolNode from the API server.
    fn read_key(&self, node: &NodeName) -> impl Future<Output = KeyReading> + Send;

    /// Begins to serve one round on `socket`, for a node that has proved who it is. Returns a future
    /// that ends with the round, or the reason for refusing.
    fn send(
        &self,
        request: Request,
        socket: UnixStream,
    ) -> impl Future<Output = Result<impl Future<Output = ()> + Send, String>> + Send;
}

struct Server<S> {
    source: S,
    acceptor: TlsAcceptor,
    keys: PeerKeys,
}

/// Serves `source` for ever.
pub async fn serve(
    listener: TcpListener,
    identity: &Identity,
    source: impl Source,
) -> Result<Infallible, rustls::Error> {
    let acceptor = identity.acceptor()?;
    let server = Arc::new(Server { source, acceptor, keys: PeerKeys::default() });
    let greetings = Arc::new(Semaphore::new(GREETINGS_AT_ONCE));
    loop {
        // The semaphore is never closed.
        let permit = greetings.clone().acquire_owned().await.ok();
        match listener.accept().await {
            Ok((stream, peer)) => {
                let server = server.clone();
                tokio::spawn(async move {
                    // Anybody can cause these, and a target reports its own.
                    if let Err(error) = server.answer(stream, permit).await {
                        tracing::debug!(%peer, %error, "a connection has failed");
                    }
                });
            }
            Err(error) => {
                tracing::debug!(%error, "cannot accept a connection");
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
}

impl<S: Source> Server<S> {
    async fn answer(
        &self,
        stream: TcpStream,
        permit: Option<OwnedSemaphorePermit>,
    ) -> io::Result<()> {
        let greet = async {
            let mut stream = self.acceptor.accept(greeting::prepare(stream)?).await?;
            let request: Request = greeting::read(&mut stream).await?;
            Ok::<_, io::Error>((stream, request))
        };
        let (mut stream, request) = timeout(GREETING_PATIENCE, greet).await??;
        let key = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let key = key.map(|key| tls::encode(key));
        if let Err(why) = self.authenticate(&request.node, key).await {
            return timeout(GREETING_PATIENCE, refuse(stream, why)).await?;
        }
        drop(permit);

        // rustls's default limit would send a frame in parts of 64 KiB.
        stream.get_mut().1.set_buffer_limit(Some(2 * LONGEST_FRAME));
        let (ours, theirs) = socket_pair()?;
        match self.source.send(request, theirs).await {
            Ok(round) => {
                greeting::write(&mut stream, &Reply { refusal: None }).await?;
                carry(stream, ours, round).await
            }
            Err(why) => timeout(GREETING_PATIENCE, refuse(stream, why)).await?,
        }
    }

    /// Fails unless `key` is that of `node`. A stranger learns nothing of what is sent to whom.
    async fn authenticate(&self, node: &NodeName, key: Option<String>) -> Result<(), String> {
        let unknown = || "it has nothing to send to a node with this TLS key".to_owned();
        if key.is_none() || !self.source.sends_to(node) {
            return Err(unknown());
        }
        match self.keys.live(node, self.source.read_key(node)).await {
            Ok(published) if published == key => Ok(()),
            Ok(_) => Err(unknown()),
            Err(error) => {
                tracing::warn!(%node, error, "cannot read the key of another agent");
                Err("it cannot read the target's PoolNode; see its log".into())
            }
        }
    }
}

async fn refuse(mut stream: impl AsyncWriteExt + Unpin, why: String) -> io::Result<()> {
    greeting::write(&mut stream, &Reply { refusal: Some(why) }).await?;
    stream.shutdown().await
}
