//! A network between members that can be cut: each is reached through a proxy.

use std::collections::HashSet;
use std::net::{SocketAddr, TcpListener};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cut {
    /// No byte gets from the first member to the second. Bytes are held, and arrive late when the cut heals.
    Bytes(usize, usize),
    /// The connections that the first opens to the second stall; those the other way work.
    Dialling(usize, usize),
}

pub struct Network {
    /// What each member advertises.
    pub addresses: Vec<SocketAddr>,
    cuts: watch::Sender<HashSet<Cut>>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Network {
    pub fn new(members: &[SocketAddr]) -> Self {
        // Its own threads, as tests block theirs while they wait for a process.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let ports: Vec<_> = members.iter().map(|member| TcpListener::bind((member.ip(), 0)).unwrap()).collect();
        let addresses: Vec<_> = ports.iter().map(|port| port.local_addr().unwrap()).collect();
        let cuts = watch::Sender::new(HashSet::new());
        for (to, (port, &member)) in ports.into_iter().zip(members).enumerate() {
            let (cuts, members) = (cuts.clone(), members.to_vec());
            port.set_nonblocking(true).unwrap();
            runtime.spawn(async move {
                let port = tokio::net::TcpListener::from_std(port).unwrap();
                while let Ok((dialler, source)) = port.accept().await {
                    let from = members.iter().position(|member| member.ip() == source.ip());
                    let passage = Passage { from, to, cuts: cuts.clone() };
                    tokio::spawn(passage.carry(dialler, member));
                }
            });
        }
        Self { addresses, cuts, runtime: Some(runtime) }
    }

    pub fn cut(&self, cuts: impl IntoIterator<Item = Cut>) {
        self.cuts.send_modify(|all| all.extend(cuts));
    }

    pub fn isolate(&self, member: usize) {
        self.cut((0..self.addresses.len()).flat_map(|other| [Cut::Bytes(member, other), Cut::Bytes(other, member)]));
    }

    pub fn heal(&self) {
        self.cuts.send_modify(HashSet::clear);
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

struct Passage {
    /// `None` for a command.
    from: Option<usize>,
    to: usize,
    cuts: watch::Sender<HashSet<Cut>>,
}

impl Passage {
    async fn carry(self, mut dialler: TcpStream, member: SocketAddr) -> std::io::Result<()> {
        let mut listener = TcpStream::connect(member).await?;
        dialler.set_nodelay(true).and(listener.set_nodelay(true))?;
        let ((asked, answers), (answered, requests)) = (dialler.split(), listener.split());
        tokio::select! {
            outcome = self.copy(asked, requests, true) => outcome,
            outcome = self.copy(answered, answers, false) => outcome,
        }
    }

    async fn copy(
        &self,
        mut input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
        outward: bool,
    ) -> std::io::Result<()> {
        let (mut buffer, mut cuts) = (vec![0; 64 << 10], self.cuts.subscribe());
        loop {
            let count = input.read(&mut buffer).await.unwrap_or(0);
            if let Some(from) = self.from {
                let bytes = if outward { Cut::Bytes(from, self.to) } else { Cut::Bytes(self.to, from) };
                cuts.wait_for(|cuts| !cuts.contains(&bytes) && !cuts.contains(&Cut::Dialling(from, self.to)))
                    .await
                    .ok();
            }
            if count == 0 {
                return Ok(());
            }
            output.write_all(&buffer[..count]).await?;
        }
    }
}
