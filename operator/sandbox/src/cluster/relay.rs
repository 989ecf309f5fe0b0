//! A TCP proxy from a loopback port of the host to the API server. It is the only way into the
//! cluster's network.
//!
//! A socket stays in the network namespace where it was created. So the relay listens in the host's
//! namespace and connects in the cluster's, and needs no interface or route on the host. Its
//! process also keeps the control plane's network namespace alive.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use super::addresses::API_PORT;
use super::daemon::Daemon;
use crate::host::error::{At, Result};
use crate::state::{SandboxDir, Step};

const NAME: &str = "relay";

/// Starts the relay in a new network namespace. Returns its port on the host, which the kernel
/// chooses.
pub fn start(sandbox: &SandboxDir) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("loopback")?;
    let port = listener.local_addr().at("loopback")?.port();
    let daemon = Daemon::new(sandbox, NAME);
    let mut command = Command::new("unshare");
    command.arg("--net").args(Step::Relay.command_line(sandbox)?);
    daemon.start(&command, OwnedFd::from(listener).into())?;
    daemon.wait_for("the cluster's network", || network_namespace(sandbox).is_ok())?;
    Ok(port)
}

/// Returns the path of the control plane's network namespace, which is the relay's.
///
/// A relay that has just started is still in the caller's namespace. That is an error, so that the
/// host's network is never mistaken for the cluster's.
pub fn network_namespace(sandbox: &SandboxDir) -> Result<PathBuf> {
    let daemon = Daemon::new(sandbox, NAME);
    let own = std::fs::read_link("/proc/self/ns/net").at("/proc/self/ns/net")?;
    let path = daemon.cgroup.pids().first().map(|pid| PathBuf::from(format!("/proc/{pid}/ns/net")));
    path.filter(|path| path.read_link().is_ok_and(|namespace| namespace != own))
        .ok_or_else(|| daemon.exited())
}

pub fn is_running(sandbox: &SandboxDir) -> bool {
    Daemon::new(sandbox, NAME).is_running()
}

/// Accepts connections on the socket that is stdin, and forwards each to the API server.
pub fn serve() -> Result {
    let listener = TcpListener::from(io::stdin().as_fd().try_clone_to_owned().at("stdin")?);
    for client in listener.incoming().flatten() {
        // While the API server is stopped, the client sees its connection close.
        thread::spawn(move || forward(&client));
    }
    Ok(())
}

fn forward(client: &TcpStream) -> io::Result<()> {
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, API_PORT))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| copy_stream(client, &server));
        copy_stream(&server, client)
    })
}

fn copy_stream(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let copied = io::copy(&mut from, &mut to);
    to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
}
