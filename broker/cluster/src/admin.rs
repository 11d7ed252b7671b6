//! What the `sluice cluster` commands do: prepare a stopped node's data folder, or talk to a running member.

use crate::format::Format;
use crate::format::peer::{Hello, Request};
use crate::history::History;
use crate::identity::{Identity, at, registry_file};
use crate::ids::{NodeId, hex};
use crate::peer::{Dialer, within};
use crate::placement::Placement;
use crate::registry::{MemberAddress, Registry};
use crate::{settings::ClusterSettings, storage::seed};
use sluice_engine::FeatureLevel;
use sluice_runtime::member::{now, random};
use sluice_runtime::{ClusterStatus, DataDir, Directory, Error, SetupError, member::replace_file};
use sluice_store::Store;
use std::net::{Ipv4Addr, SocketAddr};
use std::{collections::BTreeSet, fs, io, path::Path, time::Duration};

const FIRST: NodeId = 1;
const DIAL_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(20);
/// Moving every vhost of a large cluster takes a while.
const MOVING_PATIENCE: Duration = Duration::from_secs(600);

/// Makes a data folder, with whatever it holds, the first member of a new cluster. With `force`, it may be a member
/// of another, which has lost its majority for good. False if it was a member already, and so stays as it is.
pub fn init(data_dir: &Path, settings: &ClusterSettings, force: bool) -> Result<bool, SetupError> {
    let data_dir = DataDir::lock(data_dir)?;
    let is_due = force || Identity::read(&data_dir)?.is_none();
    if is_due {
        found(&data_dir, MemberAddress { name: settings.name.clone(), address: settings.address() }, force)?;
    }
    Ok(is_due)
}

pub(crate) fn found(data_dir: &DataDir, own: MemberAddress, forced: bool) -> Result<(), SetupError> {
    let (directory, address) = (write_directory(data_dir)?, Some(own.address.clone()));
    let stores = data_dir.stores()?;
    if let Some((name, file)) = stores.iter().find(|(_, file)| !file.exists()) {
        let remedy = "copy this file from a stopped member that has it, or let `sluice data salvage` make a folder in \
                      which the vhost is empty";
        return Err(match DataDir::is_elsewhere(file) {
            true => at(file, format!("this member has no replica of vhost {name:?}: {remedy}")),
            false => at(file, format!("the store of vhost {name:?} is missing")),
        });
    }
    for (_, file) in stores {
        let seeded = seed(&file, FIRST, Registry::default()).and_then(|()| DataDir::set_elsewhere(&file, false));
        seeded.map_err(|error| at(&file, error))?;
    }
    let registry = Registry {
        directory_version: directory.version(),
        directory: directory.to_json().into(),
        first_voters: directory.vhost_ids().map(|(_, id)| (id.0, BTreeSet::new())).collect(),
        members: [(FIRST, own)].into(),
        last_node: FIRST,
        feature_level: FeatureLevel::NEWEST,
        placements: directory.vhost_ids().map(|(_, id)| (id.0, Placement::on(FIRST))).collect(),
        ..Registry::default()
    };
    let file = registry_file(data_dir);
    seed(&file, FIRST, registry).map_err(|error| at(&file, error))?;
    Identity { cluster: hex(&random::<16>()), node: FIRST }.write(data_dir, FeatureLevel::NEWEST)?;
    // An address that was found among the peers is better than one that was guessed.
    let address = History::read(data_dir).ok().and_then(|before| before.address).or(address);
    History { address, forced, ..History::default() }.write(data_dir)
}

/// Makes an empty data folder a member of the cluster that `member` is in. It catches up once it serves. False if it
/// was a member already, and so stays as it is.
pub async fn join(data_dir: &Path, settings: &ClusterSettings, member: &str) -> Result<bool, SetupError> {
    let data_dir = DataDir::lock(data_dir)?;
    let is_due = Identity::read(&data_dir)?.is_none() || History::read(&data_dir)?.disowned.is_some();
    if is_due {
        let own = MemberAddress { name: settings.name.clone(), address: settings.address() };
        enter(&data_dir, settings, own, member).await?;
    }
    Ok(is_due)
}

/// For a folder that is empty or disowned. It fails with [`Error::Unavailable`] if the cluster does not take it.
pub(crate) async fn enter(
    data_dir: &DataDir,
    settings: &ClusterSettings,
    own: MemberAddress,
    member: &str,
) -> Result<(), SetupError> {
    let is_disowned = History::read(data_dir)?.disowned.is_some();
    if !is_disowned && data_dir.read_directory()? != Directory::default() {
        return Err(at(
            data_dir.path(),
            "it holds a single node's data, which joining would hide: use an empty folder",
        ));
    }
    let address = Some(own.address.clone());
    let joining = async { Admin::new(settings, Some(member))?.call(Request::Join(own)).await };
    let identity: Identity = joining.await.map_err(|error| Error::Unavailable(error.to_string()))?;
    if is_disowned {
        set_aside(data_dir).map_err(|error| at(data_dir.path(), error))?;
    }
    write_directory(data_dir)?;
    let file = registry_file(data_dir);
    Store::open(&file).and_then(Store::close).map_err(|error| at(&file, error))?;
    History { address, ..History::default() }.write(data_dir)?;
    identity.write(data_dir, FeatureLevel::FIRST)
}

/// Moves a member's data into a new folder within its own. Nothing is deleted, as it may hold what no other has.
fn set_aside(data_dir: &DataDir) -> io::Result<()> {
    let (former, stores) = (data_dir.path().join(format!("former-{}", now())), data_dir.path().join("vhosts"));
    fs::create_dir(&former)?;
    // A node never fetches entries of its own origin, so an old copy of the trail would keep its gap.
    let trail = data_dir.path().join("audit");
    let files = [stores.clone(), trail, data_dir.directory_file(), registry_file(data_dir), data_dir.member_file()];
    for file in files.iter().filter(|file| file.exists()) {
        fs::rename(file, former.join(file.file_name().unwrap_or_default()))?;
    }
    tracing::warn!("this node's former data is now in {}: delete it once it is not needed", former.display());
    std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700).create(stores)
}

/// A folder with stores but no directory is refused, so a new one gets an empty directory first.
fn write_directory(data_dir: &DataDir) -> Result<Directory, SetupError> {
    let (directory, file) = (data_dir.read_directory()?, data_dir.directory_file());
    replace_file(&file, &directory.to_json()).map_err(|error| at(&file, error))?;
    Ok(directory)
}

/// Talks to one running member, with the cluster's secret.
pub struct Admin {
    dialer: Dialer,
    address: String,
}

impl Admin {
    /// With no `member`, the node that the settings describe.
    pub fn new(settings: &ClusterSettings, member: Option<&str>) -> io::Result<Self> {
        let address = match member {
            Some(member) if member.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) => {
                member.into()
            }
            Some(host) => format!("{host}:{}", ClusterSettings::DEFAULT_PORT),
            // Its certificate names the advertised host.
            None if settings.tls.is_some() => settings.address(),
            None if settings.listen.ip().is_unspecified() => {
                SocketAddr::from((Ipv4Addr::LOCALHOST, settings.listen.port())).to_string()
            }
            None => settings.listen.to_string(),
        };
        Ok(Self { dialer: Dialer::new(settings)?, address })
    }

    pub async fn status(&self) -> io::Result<ClusterStatus> {
        self.call(Request::Status).await
    }

    /// Returns once no vhost depends on the member.
    pub async fn remove(&self, member: &str) -> io::Result<()> {
        self.call(Request::Remove(member.into())).await
    }

    /// Moves the lead of one vhost, or of all, to a member; with none named, spreads them evenly. It returns each
    /// vhost that moved, with its new leader.
    pub async fn transfer(&self, vhost: Option<String>, to: Option<String>) -> io::Result<Vec<(String, String)>> {
        self.call(Request::Transfer { vhost, to }).await
    }

    async fn call<T: Format>(&self, request: Request) -> io::Result<T> {
        let unreachable = |error| io::Error::other(format!("cannot reach the member at {}: {error}", self.address));
        let mut connection = within(DIAL_PATIENCE, self.dialer.dial(&self.address, &Hello::new(None, None)))
            .await
            .map_err(unreachable)?;
        let moves_vhosts = matches!(request, Request::Remove(_) | Request::Transfer { .. });
        within(if moves_vhosts { MOVING_PATIENCE } else { PATIENCE }, connection.call(&request)).await
    }
}
