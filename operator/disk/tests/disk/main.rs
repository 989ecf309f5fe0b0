//! The disk crate on real filesystems.

#![cfg(test)]

mod conformance;
mod formats;
mod guest;
mod image;
mod quota;
mod rig;
mod safety;
mod usage;
