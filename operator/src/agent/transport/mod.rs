//! Carries a copy's bytes between two agents, over mutual TLS 1.3.
//!
//! Each agent makes a key when it starts, and publishes the public half in its PoolNode's status,
//! which only it can write. There is no certificate: each side compares the key that the other has
//! proved to hold with the one in that PoolNode.
//!
//! One connection is one round. The target connects and sends a [`Request`]. If the source agrees,
//! each side joins the connection to a local socket, and knows nothing of what passes through it.

mod carry;
mod dial;
mod greeting;
mod listen;
mod peer_keys;
#[cfg(test)]
mod tests;
mod tls;

pub(super) use self::{
    carry::{carry, socket_pair},
    dial::dial,
    greeting::Request,
    listen::{Source, serve},
    tls::Identity,
};
