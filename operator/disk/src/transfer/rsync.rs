//! Runs rsync at both ends, each in a jail, and carries its bytes over the round's connection.
//!
//! The source runs a read-only daemon on a socket pair. The target runs a client that pulls one batch
//! of named entries. A client can only connect or start a shell, so it connects to us, over the
//! loopback interface of its own jail.

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, TcpListener, TcpStream},
    os::{
        fd::OwnedFd,
        unix::{ffi::OsStrExt, fs::FileExt, net::UnixStream},
    },
    process::{Command, ExitStatus},
    sync::mpsc,
    thread,
};

use super::{
    complaints::Complaints,
    list::Entry,
    message::Message,
    process::{carry, in_jail, joined, not_run, spawn, wait},
    receiver::Receiver,
    tree::Tree,
    wire::{Frame, Wire},
};
use crate::{
    Result,
    sys::jail::{self, Jail},
};

/// The volume is the directory `data` in the module, so that its root is an entry like any other.
const CONFIGURATION: &str = "\
use chroot = no
reverse lookup = no
[volume]
path = /volume
read only = yes
uid = 0
gid = 0
numeric ids = yes
munge symlinks = no
";

const CLIENT_OPTIONS: &[&str] = &[
    "--links",
    "--perms",
    "--times",
    "--owner",
    "--group",
    "--numeric-ids",
    "--devices",
    "--specials",
    "--modify-window=-1",
    // Twice, for rsync's own xattrs too.
    "-XX",
    // ACLs go as the xattrs that they are. `--acls` takes away the group's rights on a sticky directory.
    "--filter=+x system.posix_acl_*",
    // These are how filesystems show settings, or ACLs a second time.
    "--filter=-x system.*",
    "--filter=-x trusted.SGI_ACL_*",
    "--filter=-x btrfs.*",
    // No second copy of a file takes space, and what an interrupted round wrote stays.
    "--inplace",
    "--whole-file",
    "--force",
    // The jail holds whatever is sent, and checking each name against the batch is quadratic.
    "--trust-sender",
    "--from0",
    "--files-from=-",
    "--sockopts=TCP_NODELAY",
    // The daemon's complaints come to the client, which is where they are judged.
    "--stderr=client",
];

/// rsync holds a batch in memory, in each of its three processes.
const BATCH_ENTRIES: usize = 50_000;
const BATCH_BYTES: usize = 4 << 20;

/// Serves one batch.
pub(super) fn serve(tree: &Tree<'_>, wire: &Wire<'_>) -> Result<()> {
    let failed = |error| not_run(wire, &error);
    let (ours, theirs) = UnixStream::pair().map_err(failed)?;
    let jail = Jail { volume: tree.mount()?, is_writable: false, configuration: CONFIGURATION };
    // A descriptor of /dev/null would be a way out of the jail.
    let discarded = in_memory(&[]).map_err(failed)?;
    let daemon = move |mut command: Command| {
        let theirs = OwnedFd::from(theirs);
        command.args(["--server", "--daemon", &format!("--config={}", jail::CONFIGURATION), "."]);
        command.stdin(theirs.try_clone()?).stdout(theirs).stderr(discarded);
        wait(spawn(command)?, wire, || Ok(()))
    };
    thread::scope(|scope| {
        let daemon = in_jail(scope, jail, wire, daemon).map_err(failed)?;
        let carried = carry(&ours, wire, || wire.next());
        // The client reports what the daemon could not do.
        joined(daemon).map_err(failed).and(carried)
    })
}

/// The entries for one run of rsync.
pub(super) struct Batch<'a> {
    receiver: &'a Receiver<'a>,
    tree: &'a Tree<'a>,
    compares_contents: bool,
    names: Vec<u8>,
    entries: usize,
    /// The data that counts as copied when the batch ends, whether it is sent or not.
    data: u64,
}

impl<'a> Batch<'a> {
    pub(super) fn new(
        receiver: &'a Receiver<'a>,
        tree: &'a Tree<'a>,
        compares_contents: bool,
    ) -> Self {
        Self { receiver, tree, compares_contents, names: Vec::new(), entries: 0, data: 0 }
    }

    pub(super) fn add(&mut self, entry: &Entry) -> Result<()> {
        let path = entry.path.as_os_str().as_bytes();
        self.names.extend_from_slice(if path.is_empty() { b"data" } else { b"data/" });
        self.names.extend_from_slice(path);
        self.names.push(0);
        self.entries += 1;
        self.data += if self.compares_contents { entry.data() } else { 0 };
        if self.entries >= BATCH_ENTRIES || self.names.len() >= BATCH_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Copies the entries that were added since the last call.
    pub(super) fn flush(&mut self) -> Result<()> {
        if self.entries == 0 {
            return Ok(());
        }
        let (status, complaints) = self.pull()?;
        self.receiver.round.meter.add_copied(self.data);
        (self.entries, self.data) = (0, 0);
        self.names.clear();
        self.receiver
            .has_met_a_change
            .update(|before| before || !status.success() || complaints.tell_of_a_change());
        complaints.judge(status, self.receiver.round.last.is_some(), self.tree, self.receiver.wire)
    }

    fn pull(&self) -> Result<(ExitStatus, Complaints)> {
        let Receiver { wire, round, .. } = *self.receiver;
        let failed = |error| not_run(wire, &error);
        let jail = Jail { volume: self.tree.mount()?, is_writable: true, configuration: "" };
        let (names, (output, writer)) =
            (in_memory(&self.names).map_err(failed)?, io::pipe().map_err(failed)?);
        // Every file whose size is right by now has its contents, unless they are to be compared.
        let check = if self.compares_contents { "--checksum" } else { "--size-only" };
        let (connected, connection) = mpsc::channel();
        let client = move |mut command: Command| {
            jail::enable_loopback()?;
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            let source = format!("rsync://{}/volume/", listener.local_addr()?);
            command.args(CLIENT_OPTIONS).args([check, &source, "/volume/"]);
            command.stdin(names).stdout(writer.try_clone()?).stderr(writer);
            wait(spawn(command)?, wire, || match listener.accept() {
                Ok((socket, _)) => socket.set_nodelay(true).map(|()| drop(connected.send(socket))),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
                Err(error) => Err(error),
            })
        };
        let next = || {
            self.receiver.next().inspect(|frame| match frame {
                Frame::Bytes(bytes) if !self.compares_contents => {
                    round.meter.add_copied(bytes.len() as u64)
                }
                _ => {}
            })
        };
        thread::scope(|scope| {
            let read = || Complaints::read(output);
            let complaints = thread::Builder::new().spawn_scoped(scope, read).map_err(failed)?;
            let client = in_jail(scope, jail, wire, client).map_err(failed)?;
            let carried = connection.recv().map_or(Ok(()), |socket: TcpStream| {
                wire.send(&Message::Rsync)?;
                carry(&socket, wire, next)
            });
            let status = joined(client).map_err(failed)?;
            carried.and(wire.check())?;
            Ok((status, joined(complaints).map_err(failed)?))
        })
    }
}

fn in_memory(contents: &[u8]) -> io::Result<File> {
    let file = File::from(rustix::fs::memfd_create("rsync", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all_at(contents, 0).map(|()| file)
}
