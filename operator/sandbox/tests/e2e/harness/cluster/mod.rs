//! Access to the cluster as a whole: its API, its nodes and the installed operator.

pub mod api;
pub mod leaks;
pub mod node;
pub mod objects;
pub mod operator;
pub mod shell;
