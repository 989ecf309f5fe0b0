//! Both ends of the transport, over loopback.

use std::{
    future::pending,
    io,
    os::unix::net::UnixStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures::future::join_all;
use localpool_api::{NodeName, TransferEndpoint};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, duplex},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep},
};

use super::{
    carry::SILENCE,
    dial::DialError,
    greeting::GREETING_PATIENCE,
    listen::GREETINGS_AT_ONCE,
    peer_keys::{BETWEEN_READS, KeyReading},
    *,
};

/// Sends `pvc-1` to `node2`. Its rounds send back what they get.
#[derive(Default)]
struct Echo {
    key_of_node2: Mutex<Option<String>>,
    key_reads: AtomicUsize,
    requests: AtomicUsize,
}

impl Source for Arc<Echo> {
    fn sends_to(&self, node: &NodeName) -> bool {
        node.as_str() == "node2"
    }

    async fn read_key(&self, _: &NodeName) -> KeyReading {
        self.key_reads.fetch_add(1, SeqCst);
        Ok(self.key_of_node2.lock().clone())
    }

    async fn send(
        &self,
        request: Request,
        socket: UnixStream,
    ) -> Result<impl Future<Output = ()> + Send, String> {
        self.requests.fetch_add(1, SeqCst);
        if request.copy != "pvc-1" {
            return Err(format!("no move sends {}", request.copy));
        }
        let round = tokio::task::spawn_blocking(move || io::copy(&mut &socket, &mut &socket));
        Ok(async { drop(round.await) })
    }
}

struct Rig {
    source: Arc<Echo>,
    endpoint: TransferEndpoint,
    target: Identity,
}

async fn rig() -> Rig {
    let (own, target) = (Identity::generate().unwrap(), Identity::generate().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let endpoint = TransferEndpoint { address, public_key: own.public_key().into() };
    let source = Arc::<Echo>::default();
    *source.key_of_node2.lock() = Some(target.public_key().into());
    let served = source.clone();
    tokio::spawn(async move { serve(listener, &own, served).await });
    Rig { source, endpoint, target }
}

fn request(copy: &str, node: &str) -> Request {
    Request { copy: copy.into(), reader: "pvc-1.localpool-copy-1".into(), node: node.into() }
}

/// A socket for [`carry`], and the end that a round would have.
fn sockets() -> (UnixStream, tokio::net::UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    theirs.set_nonblocking(true).unwrap();
    (ours, tokio::net::UnixStream::from_std(theirs).unwrap())
}

#[tokio::test]
async fn bytes_pass_both_ways_unchanged_and_each_side_sees_the_other_close() {
    let rig = rig().await;
    let connection = dial(&rig.target, &rig.endpoint, &request("pvc-1", "node2")).await.unwrap();
    let (ours, mut round) = sockets();
    let (sent, mut received): (Vec<u8>, _) =
        ((0..3_000_000u32).flat_map(u32::to_le_bytes).collect(), Vec::new());
    let (mut reader, mut writer) = round.split();
    let write = async { writer.write_all(&sent).await.and(writer.shutdown().await) };

    tokio::try_join!(carry(connection, ours, pending()), write, reader.read_to_end(&mut received))
        .unwrap();

    assert!(received == sent);
}

#[tokio::test]
async fn a_target_with_another_key_is_refused_until_its_pool_node_has_that_key() {
    let (rig, restarted) = (rig().await, Identity::generate().unwrap());
    let ask = async |identity| dial(identity, &rig.endpoint, &request("pvc-1", "node2")).await;

    assert!(matches!(ask(&restarted).await, Err(DialError::Refused(_))));
    *rig.source.key_of_node2.lock() = None;
    assert!(matches!(ask(&restarted).await, Err(DialError::Refused(_))));
    assert_eq!(rig.source.requests.load(SeqCst), 0);

    *rig.source.key_of_node2.lock() = Some(restarted.public_key().into());
    assert!(ask(&restarted).await.is_ok());
    assert!(matches!(ask(&rig.target).await, Err(DialError::Refused(_))));
}

#[tokio::test]
async fn a_source_with_another_key_is_not_asked_for_anything() {
    let mut rig = rig().await;
    rig.endpoint.public_key = Identity::generate().unwrap().public_key().into();

    let outcome = dial(&rig.target, &rig.endpoint, &request("pvc-1", "node2")).await;

    assert!(matches!(outcome, Err(DialError::OtherKey)));
    assert_eq!(rig.source.key_reads.load(SeqCst), 0);
}

#[tokio::test]
async fn the_sources_reason_for_refusing_another_volume_reaches_the_target() {
    let rig = rig().await;

    let outcome = dial(&rig.target, &rig.endpoint, &request("pvc-2", "node2")).await;

    assert!(matches!(outcome, Err(DialError::Refused(why)) if why == "no move sends pvc-2"));
}

#[tokio::test]
async fn strangers_cause_few_reads_and_none_for_a_node_that_is_sent_nothing() {
    let (rig, stranger) = (rig().await, Identity::generate().unwrap());
    let ask = async |node| dial(&stranger, &rig.endpoint, &request("pvc-1", node)).await.is_err();

    assert!(ask("node3").await);
    assert_eq!(rig.source.key_reads.load(SeqCst), 0);

    let begun = Instant::now();
    assert!(join_all((0..20).map(|_| ask("node2"))).await.into_iter().all(|refused| refused));
    let allowed = 1 + begun.elapsed().as_millis() / BETWEEN_READS.as_millis();
    assert!(rig.source.key_reads.load(SeqCst) as u128 <= allowed);
}

#[tokio::test]
async fn silent_connections_are_closed_and_only_so_many_are_greeted_at_once() {
    let (rig, begun) = (rig().await, Instant::now());
    let closed_after = async || {
        let mut stream = TcpStream::connect(&rig.endpoint.address).await.unwrap();
        assert_eq!(stream.read(&mut [0]).await.unwrap(), 0);
        begun.elapsed()
    };

    let times = join_all((0..=GREETINGS_AT_ONCE).map(|_| closed_after())).await;

    assert!(times.into_iter().max().unwrap() >= GREETING_PATIENCE * 2);
    assert!(dial(&rig.target, &rig.endpoint, &request("pvc-1", "node2")).await.is_ok());
}

#[tokio::test]
async fn a_source_that_never_answers_is_given_up() {
    let (mut rig, silent) = (rig().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    rig.endpoint.address = silent.local_addr().unwrap().to_string();

    let outcome = dial(&rig.target, &rig.endpoint, &request("pvc-1", "node2")).await;

    assert!(matches!(outcome, Err(DialError::Silent)));
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_goes_silent_is_timed_out_and_the_round_finds_its_socket_closed() {
    let ((connection, _peer), (ours, mut round)) = (duplex(4096), sockets());

    let error = carry(connection, ours, pending()).await.unwrap_err();

    assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    assert_eq!(round.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_round_may_be_quiet_for_as_long_as_both_agents_live() {
    let ((one, other), (first, _first), (second, _second)) = (duplex(4096), sockets(), sockets());

    let ended = tokio::select! {
        outcome = carry(one, first, pending()) => Some(outcome),
        outcome = carry(other, second, pending()) => Some(outcome),
        () = sleep(SILENCE * 10) => None,
    };

    assert!(ended.is_none(), "{ended:?}");
}

#[tokio::test]
async fn a_frame_that_is_too_long_or_cut_short_is_an_error() {
    for bytes in [&[0xff; 4][..], &[0, 0, 0, 9, 1]] {
        let ((connection, mut peer), (ours, _round)) = (duplex(4096), sockets());
        peer.write_all(bytes).await.and(peer.shutdown().await).unwrap();

        assert!(carry(connection, ours, pending()).await.is_err());
    }
}
