//! A node that is no member yet finds the cluster among its `peers`, or founds it.
//!
//! It founds one only when every peer has answered that it is in none, so a node that lost its disk never starts a
//! second cluster, however little of the first it reaches.

use crate::admin::{enter, found};
use crate::format::peer::{Applicant, Folder, Hello, Request};
use crate::history::History;
use crate::identity::{Identity, at};
use crate::peer::{Dialer, Port, within};
use crate::{registry::MemberAddress, settings::ClusterSettings};
use futures_util::future::join_all;
use sluice_net::Connection;
use sluice_runtime::{DataDir, Directory, Error, SetupError, member::random};
use std::{io, time::Duration};

const PATIENCE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(250);

/// `Ok(None)` from a member that runs.
type Answer = Result<Option<Applicant>, String>;

#[derive(Debug, PartialEq, Eq)]
enum Step<'a> {
    Found,
    Join(&'a str),
    Wait(String),
}

/// Returns, with this node's address, once the folder is a member's.
pub async fn become_member(data_dir: &DataDir, settings: &ClusterSettings) -> Result<String, SetupError> {
    let (history, has_identity) = (History::read(data_dir)?, Identity::read(data_dir)?.is_some());
    let is_member = has_identity && history.disowned.is_none();
    let known = history.address.clone().filter(|address| settings.peers.contains(address));
    if let Some(address) = settings.advertise.clone().or(known).filter(|_| is_member) {
        return Ok(address);
    }
    if settings.peers.is_empty() {
        let not_yet = "the config has a [cluster] table, but this folder is no member's yet: list the `peers`, or run \
                       `sluice cluster init` or `sluice cluster join`";
        return Err(at(data_dir.path(), history.disowned.as_deref().unwrap_or(not_yet)));
    }
    let folder = match has_identity || history.disowned.is_some() {
        true => Folder::Member,
        false if data_dir.read_directory()? == Directory::default() => Folder::Empty,
        false => Folder::SingleNode,
    };
    let (run, name, peers) = (u64::from_le_bytes(random()), settings.name.clone(), settings.peers.clone());
    let own = Applicant { run, name, peers, folder };
    let unavailable = |error: io::Error| Error::Unavailable(error.to_string());
    let dialer = Dialer::new(settings).map_err(unavailable)?;
    let (port, secret, told) = (Port::open(settings).map_err(unavailable)?, dialer.secret().clone(), own.clone());
    let acceptor = port.serve(move |Connection { stream, .. }| {
        let (secret, own) = (secret.clone(), told.clone());
        let answering = within(PATIENCE, async move {
            let mut connection = secret.accept(stream).await?;
            let refusal = || Err::<(), _>("it is not a member of a cluster yet".into());
            let Hello { from: None, .. } = connection.receive().await? else {
                return connection.reply(refusal()).await;
            };
            connection.reply(Ok(())).await?;
            match connection.receive().await? {
                Request::Standing => connection.reply(Ok(Some(own))).await,
                _ => connection.reply(refusal()).await,
            }
        });
        async move { drop(answering.await) }
    });
    let outcome = apply(data_dir, settings, &dialer, &own, is_member.then_some(history)).await;
    acceptor.shutdown(PATIENCE).await;
    outcome
}

/// A `member` needs only its address.
async fn apply(
    data_dir: &DataDir,
    settings: &ClusterSettings,
    dialer: &Dialer,
    own: &Applicant,
    member: Option<History>,
) -> Result<String, SetupError> {
    let mut reported = String::new();
    loop {
        let answers = join_all(own.peers.iter().map(|peer| ask(dialer, peer))).await;
        let is_own = |answer: &Answer| matches!(answer, Ok(Some(other)) if other.run == own.run);
        let address = settings.advertise.as_ref().or(answers.iter().position(is_own).map(|place| &own.peers[place]));
        let why = match (address.cloned(), &member) {
            (None, _) => "none of the `peers` leads to this node, and it has no `advertise`".into(),
            (Some(address), Some(history)) => {
                return History { address: Some(address.clone()), ..history.clone() }.write(data_dir).map(|()| address);
            }
            (Some(address), None) => {
                let entry = MemberAddress { name: own.name.clone(), address: address.clone() };
                match decide(own, &answers) {
                    Step::Found => return found(data_dir, entry, false).map(|()| address),
                    Step::Join(through) => match enter(data_dir, settings, entry, through).await {
                        Err(SetupError::Other(Error::Unavailable(why))) => why,
                        outcome => return outcome.map(|()| address),
                    },
                    Step::Wait(why) => why,
                }
            }
        };
        if reported != why {
            tracing::info!("waiting for the cluster: {why}");
            reported = why;
        }
        tokio::time::sleep(RETRY).await;
    }
}

async fn ask(dialer: &Dialer, peer: &str) -> Answer {
    let asking = async {
        match dialer.dial(peer, &Hello::new(None, None)).await?.call(&Request::Standing).await {
            // A release that does not know the question listens only as a member.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
            outcome => outcome,
        }
    };
    within(PATIENCE, asking).await.map_err(|error| error.to_string())
}

/// `answers` are in the order of the peers.
fn decide<'a>(own: &'a Applicant, answers: &[Answer]) -> Step<'a> {
    let answers = || own.peers.iter().zip(answers);
    let members: Vec<_> = answers().filter(|(_, answer)| matches!(answer, Ok(None))).collect();
    // Any of them, as one may be cut off from the rest.
    if let Some(place) = usize::from(random::<1>()[0]).checked_rem(members.len()) {
        return Step::Join(members[place].0);
    }
    let mut all: Vec<&Applicant> = Vec::new();
    for (peer, answer) in answers() {
        let why = match answer {
            Err(why) => why,
            Ok(None) => continue,
            Ok(Some(other)) if other.folder == Folder::Member => "it has been in a cluster, of which no member answers",
            Ok(Some(other)) if other.peers != own.peers => "it lists other `peers`",
            Ok(Some(other)) => match all.iter().find(|earlier| earlier.name == other.name) {
                Some(earlier) if earlier.run != other.run => "another peer has its `name`",
                Some(_) => continue,
                None => {
                    all.push(other);
                    continue;
                }
            },
        };
        return Step::Wait(format!("{peer}: {why}"));
    }
    let with_data: Vec<_> = all.iter().filter(|other| other.folder == Folder::SingleNode).collect();
    match with_data.first().copied().or(all.first()) {
        _ if with_data.len() > 1 => Step::Wait("several peers hold a single node's data, and only one may".into()),
        Some(founder) if founder.run == own.run => Step::Found,
        _ => Step::Wait("another peer is about to found it".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::{Answer, Applicant, Folder, Step, decide};

    fn applicants(folders: [Folder; 3]) -> [Applicant; 3] {
        let peers = ["a:1", "b:1", "c:1"].map(String::from);
        std::array::from_fn(|place| Applicant {
            run: place as u64,
            name: peers[place].clone(),
            peers: peers.to_vec(),
            folder: folders[place],
        })
    }

    fn founders(all: &[Applicant; 3], change: impl Fn(&mut [Answer; 3])) -> Vec<u64> {
        let mut answers = all.clone().map(|applicant| Ok(Some(applicant)));
        change(&mut answers);
        all.iter().filter(|own| decide(own, &answers) == Step::Found).map(|own| own.run).collect()
    }

    #[test]
    fn one_peer_founds_the_cluster_and_only_when_none_can_be_in_one() {
        use Folder::{Empty, Member, SingleNode};
        let empty = applicants([Empty; 3]);
        assert_eq!(founders(&empty, |_| {}), [0]);
        assert_eq!(founders(&applicants([Empty, Empty, SingleNode]), |_| {}), [2]);
        for none in [
            founders(&empty, |answers| answers[2] = Err("no answer".into())),
            founders(&empty, |answers| answers[2] = Ok(None)),
            founders(&empty, |answers| answers[2] = Ok(Some(Applicant { peers: vec![], ..empty[2].clone() }))),
            founders(&empty, |answers| answers[2] = Ok(Some(Applicant { name: "b:1".into(), ..empty[2].clone() }))),
            founders(&applicants([Empty, Empty, Member]), |_| {}),
            founders(&applicants([Empty, SingleNode, SingleNode]), |_| {}),
        ] {
            assert_eq!(none, [0; 0]);
        }
    }
}
