//! The one way into the cluster's network: a loopback port that leads to the API server.
//!
//! A socket stays in the namespace where it was made. So the relay listens outside, connects
//! inside, and needs no interface or route on the host. It also keeps the control plane's network
//! namespace alive.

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

/// Returns the port, which the kernel chooses.
pub fn start(sandbox: &SandboxDir) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("loopback")?;
    let port = listener.local_addr().at("loopback")?.port();
    let daemon = Daemon::new(sandbox, NAME);
    let mut command = Command::new("unshare");
    command.arg("--net").args(Step::Relay.words(sandbox)?);
    daemon.start(&command, OwnedFd::from(listener).into())?;
    daemon.wait_for("the cluster's network", || network_namespace(sandbox).is_ok())?;
    Ok(port)
}

/// Never the caller's own namespace, which is where the relay spends its first moments.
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
        scope.spawn(|| pump(client, &server));
        pump(&server, client)
    })
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    let copied = io::copy(&mut from, &mut to);
    to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
}
