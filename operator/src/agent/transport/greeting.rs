//! The two messages with which a connection begins. Each is JSON, after its length in two bytes.

use std::{io, time::Duration};

use localpool_api::NodeName;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};

/// How long a peer gets to connect and say what it wants.
pub(super) const GREETING_PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 2 } else { 5 });
/// rustls reads a few KiB at a time, which would cost a system call each.
const READ_BUFFER: usize = 128 << 10;

/// What a target asks of a source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// The copy to read.
    pub copy: String,
    /// The copy that is to be filled.
    pub reader: String,
    /// The node that asks. Its key proves that.
    pub node: NodeName,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Reply {
    pub refusal: Option<String>,
}

pub(super) fn prepare(stream: TcpStream) -> io::Result<BufReader<TcpStream>> {
    // Otherwise each of a round's short exchanges would wait for an acknowledgement.
    stream.set_nodelay(true)?;
    Ok(BufReader::with_capacity(READ_BUFFER, stream))
}

pub(super) async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    let text = serde_json::to_vec(message)?;
    let length = u16::try_from(text.len()).map_err(io::Error::other)?;
    stream.write_all(&[&length.to_be_bytes(), text.as_slice()].concat()).await?;
    stream.flush().await
}

pub(super) async fn read<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    let mut text = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut text).await?;
    Ok(serde_json::from_slice(&text)?)
}
