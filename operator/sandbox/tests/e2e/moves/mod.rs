//! Moving volumes between nodes, disks and backends.

mod arrivals;
mod cancels;
mod evacuation;
mod journal;
mod obstacles;
mod restarts;
