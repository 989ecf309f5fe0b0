//! Passes bytes both ways between a connection and a local socket.
//!
//! They travel in frames, each after its length in four bytes. An empty frame shows that the peer is
//! alive, so that a round may be quiet for as long as it takes to sync or compare a large tree.

use std::{io, os::unix::net::UnixStream, time::Duration};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    time::{sleep, timeout},
};

use crate::metrics::{self, Direction};

const HEADER: usize = size_of::<u32>();
/// Each write to the connection costs a pass through the nodes' bridges and routes, whatever its size.
/// So a frame is long, and no buffer on its way may cut it up.
pub(super) const LONGEST_FRAME: usize = 512 << 10;
const HEARTBEAT_EVERY: Duration = Duration::from_secs(5);
/// A peer that sends nothing for this long has gone. It also gets this long to read the end of a round.
pub(super) const SILENCE: Duration = Duration::from_secs(20);

/// Makes the local socket of a round: one end for it, and one for [`carry`].
pub fn socket_pair() -> io::Result<(UnixStream, UnixStream)> {
    let (one, other) = UnixStream::pair()?;
    for end in [&one, &other] {
        SockRef::from(end).set_send_buffer_size(LONGEST_FRAME)?;
    }
    Ok((one, other))
}

/// Returns once both sides have closed, or a while after the local `round` has ended. On an error the
/// round finds its socket closed.
pub async fn carry(
    connection: impl AsyncRead + AsyncWrite,
    socket: UnixStream,
    round: impl Future<Output = ()>,
) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    let mut socket = tokio::net::UnixStream::from_std(socket)?;
    let ((from_socket, to_socket), (from_peer, to_peer)) =
        (socket.split(), tokio::io::split(connection));
    let both =
        async { tokio::try_join!(send(from_socket, to_peer), receive(from_peer, to_socket)) };
    let overdue = async {
        round.await;
        sleep(SILENCE).await;
    };
    tokio::select! {
        outcome = both => outcome.map(drop),
        () = overdue => Ok(()),
    }
}

async fn send(
    mut socket: impl AsyncRead + Unpin,
    mut peer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut frame = vec![0; HEADER + LONGEST_FRAME];
    loop {
        let length = match timeout(HEARTBEAT_EVERY, socket.read(&mut frame[HEADER..])).await {
            // A round that ends with bytes unread resets its socket. It reports its own failure.
            Ok(Ok(0) | Err(_)) => return peer.shutdown().await,
            Ok(Ok(length)) => length,
            Err(_) => 0,
        };
        frame[..HEADER].copy_from_slice(&(length as u32).to_be_bytes());
        peer.write_all(&frame[..HEADER + length]).await?;
        peer.flush().await?;
        metrics::count_transfer(Direction::Sent, length);
    }
}

async fn receive(
    mut peer: impl AsyncRead + Unpin,
    mut socket: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (mut frame, mut is_wanted) = (vec![0; LONGEST_FRAME], true);
    loop {
        // TLS tells a peer that has closed from a connection that was cut, which is an error.
        let mut header = [0; HEADER];
        if read(&mut peer, &mut header[..1]).await? == 0 {
            // The round may have closed its end already.
            socket.shutdown().await.ok();
            return Ok(());
        }
        fill(&mut peer, &mut header[1..]).await?;
        let data = frame.get_mut(..u32::from_be_bytes(header) as usize);
        let data = data.ok_or_else(|| io::Error::other("it has sent a frame that is too long"))?;
        fill(&mut peer, data).await?;
        metrics::count_transfer(Direction::Received, data.len());
        // Once the round has ended, reading goes on, so that its last words reach the peer.
        is_wanted = is_wanted && socket.write_all(data).await.is_ok();
    }
}

async fn fill(peer: &mut (impl AsyncRead + Unpin), mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        match read(peer, buffer).await? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => buffer = &mut buffer[length..],
        }
    }
    Ok(())
}

async fn read(peer: &mut (impl AsyncRead + Unpin), buffer: &mut [u8]) -> io::Result<usize> {
    let silent = |_| {
        let message = format!("it has sent nothing for {} s", SILENCE.as_secs());
        io::Error::new(io::ErrorKind::TimedOut, message)
    };
    timeout(SILENCE, peer.read(buffer)).await.map_err(silent)?.map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::new(error.kind(), "the connection was cut"),
        _ => error,
    })
}
