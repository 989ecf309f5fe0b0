//! The disk crate on real filesystems.

#![cfg(test)]

mod conformance;
mod copies;
mod crash;
mod damage;
mod fingerprints;
mod formats;
mod gate;
mod guest;
mod image;
mod markers;
mod plain_rename;
mod progress;
mod quota;
mod read_only_block;
mod rig;
mod safety;
mod sick;
mod static_dev;
mod transfer;
mod xfs_growth;
