//! The command line.

use std::path::PathBuf;

use clap::{
    Args, Parser, Subcommand,
    builder::{NonEmptyStringValueParser, PossibleValue, PossibleValuesParser, TypedValueParser},
};
use localpool_api::{Bytes, RestartPods, VolumeType};
pub use localpool_plan::rules::place::Place;
use localpool_plan::{model::Key, rules::request::size_with_unit};

use crate::{connection::Connection, consent::Consent, error::Error, output::View};

/// Shows localpool's pools and claims, moves volumes, takes snapshots, and repairs faults.
#[derive(Parser)]
#[command(name = "kubectl-localpool", bin_name = "kubectl localpool", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show pools by node and path, moves, and data that has no PV
    Status {
        /// Only this pool
        pool: Option<String>,
        #[command(flatten)]
        view: View,
    },
    /// List claims with their state, node, size and use, and Released volumes
    Volumes(Volumes),
    /// Explain what is wrong with a pod, claim or StatefulSet, and how to fix it
    Why {
        /// pod/NAME, pvc/NAME or sts/NAME
        #[arg(required = true, num_args = 1..=2, value_name = "KIND/NAME")]
        subject: Vec<String>,
        #[command(flatten)]
        view: View,
    },
    /// Check the installation, the pools and all claims; exit with 1 on a fault
    Doctor {
        #[command(flatten)]
        view: View,
    },
    /// Show the versions of the plugin, the controller and the agents
    Version {
        #[command(flatten)]
        view: View,
    },
    /// Print local-path-provisioner's configuration as pools and configs for git
    Import {
        /// Its config.json, manifest, Helm values, HelmRelease, Application, kustomization or
        /// patch; - for stdin [default: the cluster, in all namespaces unless --namespace names one]
        #[arg(short, long = "filename", value_name = "FILE")]
        file: Option<PathBuf>,
        /// Its provisioner name [default: any with local-path in it]
        #[arg(long)]
        provisioner: Option<String>,
        /// The one node that is to serve a sharedFileSystemPath [default: the cluster's, if it has one]
        #[arg(long, value_parser = node_name)]
        node: Option<String>,
        #[command(flatten)]
        view: View,
    },
    /// Take over local-path volumes that no pod uses, or make a volume of a directory; nothing is copied
    Adopt(Adopt),
    /// Move claims to another node, disk, backend or volume type, while their pods run
    Move(Move),
    /// Move every claim and snapshot off a node or disk; exit with 1 if anything is left
    Drain(Drain),
    /// Take a VolumeSnapshot of a claim, and wait until it is ready
    Snapshot(Snapshot),
    /// Give a claim the data of a snapshot; what it holds now goes to the trash
    Rollback(Rollback),
    /// Bring volumes and snapshots back from the trash, from Released PVs, or from the disks' records
    Restore(Restore),
    /// Create the claims of a dead node or disk again, empty; the old data stays on its disk
    Release {
        /// All claims of NODE or NODE:PATH, or only those named as pvc/NAME
        #[arg(required = true, value_name = "NODE[:PATH] | pvc/NAME")]
        subjects: Vec<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Start using a replaced disk; the volumes of the old disk stay lost
    Accept {
        #[arg(value_name = "NODE:PATH")]
        place: Place,
        #[command(flatten)]
        consent: Consent,
    },
    /// Erase orphans, trash or retained snapshots for good
    Purge(Purge),
    /// Repair localpool's own files on a node; changes no volume's data
    Mend(Mend),
    /// Print a shell's completion script for the command kubectl-localpool
    Completion { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Volumes {
    /// In every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only those on this node
    #[arg(long)]
    pub node: Option<String>,
    /// Only those of this pool
    #[arg(long)]
    pub pool: Option<String>,
    #[command(flatten)]
    pub view: View,
}

#[derive(Args)]
pub struct Adopt {
    /// Claims, as NAME or pvc/NAME
    #[arg(required_unless_present_any = ["class", "directory"], conflicts_with_all = ["class", "directory"])]
    pub claims: Vec<String>,
    /// Every claim of this StorageClass, in all namespaces unless --namespace names one
    #[arg(long)]
    pub class: Option<String>,
    /// The node that has their data, for PVs that name none, as those of a sharedFileSystemPath
    #[arg(long, value_parser = node_name, conflicts_with = "directory")]
    pub node: Option<String>,
    /// A directory inside a pool's path, which becomes a volume with the reclaim policy Retain
    #[arg(long, value_name = "NODE:DIR", conflicts_with = "class", requires_all = ["claim", "size"])]
    pub directory: Option<Place>,
    /// The claim that gets the directory: a new one, or one that has no volume yet
    #[arg(long, value_name = "NAME", requires = "directory")]
    pub claim: Option<String>,
    /// The size of that volume, like 20Gi
    #[arg(long, requires = "directory", value_parser = size)]
    pub size: Option<Bytes>,
    /// The pool that they join [default: the one whose path holds them]
    #[arg(long)]
    pub pool: Option<String>,
    /// The kind of their new PVs: csi, local or hostPath [default: the kind that each has; for a
    /// directory, its pool's]
    #[arg(long, value_name = "TYPE", value_parser = volume_type)]
    pub volume_type: Option<VolumeType>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
#[command(
    after_help = "With claims alone, the volumes leave their node. With --path, --pool or --volume-type and no \
--node, they stay on it if they can. The other claims of their pods come along to another node."
)]
pub struct Move {
    /// Claims, as pvc/NAME or NAME
    #[arg(required = true)]
    pub claims: Vec<String>,
    /// The node to move to [default: the roomiest that can run the pods]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub node: Option<String>,
    /// The path to move to, which must be one of the pool's
    #[arg(long, value_parser = absolute_path)]
    pub path: Option<String>,
    /// The pool to move to. Name their present pool to convert them to its backend
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub pool: Option<String>,
    /// The kind of their new PVs [default: the kind that each has]
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["csi", "local", "hostPath"]).try_map(|it| volume_type(&it)))]
    pub volume_type: Option<VolumeType>,
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
#[command(
    after_help = "New volumes can still be made there. To stop that, set cordon: true on the path in its NodePathConfig."
)]
pub struct Drain {
    #[arg(value_name = "NODE[:PATH]")]
    pub place: Place,
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Snapshot {
    /// The claim, as pvc/NAME or NAME
    pub claim: String,
    /// The name of the VolumeSnapshot [default: the claim's, with the time]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Rollback {
    /// The claim, as pvc/NAME or NAME
    pub claim: String,
    /// The name of a VolumeSnapshot in the claim's namespace
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub snapshot: String,
    #[command(flatten)]
    pub pace: Pace,
    #[command(flatten)]
    pub consent: Consent,
}

/// How much a move may disturb its workload.
#[derive(Args)]
pub struct Pace {
    /// Which pods may be evicted [default: Owned]
    #[arg(long, value_name = "POLICY", ignore_case = true, value_parser = restart_pods())]
    pub restart_pods: Option<RestartPods>,
    /// The most that is copied in a second for each claim, like 100Mi [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = bandwidth)]
    pub bandwidth: Option<Bytes>,
}

#[derive(Args)]
pub struct Restore {
    /// Names of volumes or snapshots as `status` lists them, or pvc/NAME [default: every orphan,
    /// every claim whose PV is gone, and every snapshot without a VolumeSnapshot]
    pub volumes: Vec<String>,
    /// Bind the one volume named to a claim of this name, in its old namespace
    #[arg(long, value_name = "NAME")]
    pub claim: Option<String>,
    /// If the claim has another volume by now, restart its pods on the restored one. The other
    /// volume goes to the trash, for at least a day
    #[arg(long, conflicts_with = "claim", requires = "volumes")]
    pub replace: bool,
    /// Only the copies on this node or path. To restore a copy that a move has replaced, give its
    /// name and NODE:PATH
    #[arg(long, value_name = "NODE[:PATH]")]
    pub from: Option<Place>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Purge {
    /// Names of volumes or snapshots, as `status` lists them
    #[arg(required_unless_present = "trash", conflicts_with = "trash")]
    pub volumes: Vec<String>,
    /// Everything in the trash
    #[arg(long)]
    pub trash: bool,
    /// Only the copies on this node or path
    #[arg(long, value_name = "NODE[:PATH]")]
    pub from: Option<Place>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Args)]
pub struct Mend {
    #[arg(value_name = "NODE[:PATH]")]
    pub place: Place,
    /// Also record this directory of the path: as the data of the PV that names it, or else as an orphan
    #[arg(long = "directory", value_name = "DIRECTORY")]
    pub directories: Vec<String>,
    #[command(flatten)]
    pub consent: Consent,
}

fn volume_type(text: &str) -> Result<VolumeType, &'static str> {
    VolumeType::from_annotation(text).ok_or("write csi, local or hostPath")
}

fn restart_pods() -> impl TypedValueParser<Value = RestartPods> {
    let policies = [
        PossibleValue::new("Never").help("The move keeps copying until you stop them"),
        PossibleValue::new("Owned").help("Those that a controller replaces"),
        PossibleValue::new("Any").help("Bare pods too, which are saved and created again"),
    ];
    PossibleValuesParser::new(policies).map(|text| match text.to_ascii_lowercase().as_str() {
        "never" => RestartPods::Never,
        "any" => RestartPods::Any,
        _ => RestartPods::Owned,
    })
}

/// Rounds up to whole KiB, since a VolumeMove's bandwidth is written with a unit.
fn bandwidth(text: &str) -> Result<Bytes, &'static str> {
    let rounded = size(text).ok().and_then(|bytes| bytes.0.checked_next_multiple_of(1024));
    rounded.map(Bytes).ok_or("write bytes per second with a unit, like 100Mi")
}

fn size(text: &str) -> Result<Bytes, &'static str> {
    let possible = size_with_unit(text).filter(|bytes| (1..=1 << 60).contains(&bytes.0));
    possible.ok_or("write a size with a unit, like 20Gi, and at most 1Ei")
}

fn node_name(text: &str) -> Result<String, &'static str> {
    Key::global(text).is_valid().then(|| text.into()).ok_or("no node can have that name")
}

fn absolute_path(text: &str) -> Result<String, &'static str> {
    let path = Some(text.trim_end_matches('/')).filter(|path| path.starts_with('/'));
    path.map(Into::into).ok_or("write an absolute path, like /mnt/data")
}

/// The name in `pvc/NAME` or `NAME`.
pub fn claim_argument(text: &str) -> Result<&str, Error> {
    let name = claim_name(text).or(Some(text).filter(|it| !it.contains('/')));
    name.ok_or_else(|| Error::Refused(format!("write pvc/NAME, not {text}")))
}

/// The name in `pvc/NAME`, however kubectl lets the kind be spelled.
pub fn claim_name(text: &str) -> Option<&str> {
    let (kind, name) = text.split_once('/')?;
    let kind = kind.to_ascii_lowercase();
    matches!(kind.trim_end_matches('s'), "pvc" | "persistentvolumeclaim").then_some(name)
}
