//! TCP between the nodes, as a program sees it. A connection's bytes keep their order: what is lost is sent again, and
//! so comes late, or never while its link is cut. Connections overtake each other.

use crate::os;
use crate::setup::{MOST_NODES, address};
use parking_lot::Mutex;
use sluice_net::Stream;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Sleep, sleep};

const RETRANSMISSION: Duration = Duration::from_millis(200);

/// Nobody is woken while this is locked, as a wake-up may switch threads.
static NETWORK: LazyLock<Mutex<Network>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Network {
    /// From one node to another.
    links: [[Link; MOST_NODES]; MOST_NODES],
    hosts: [Host; MOST_NODES],
    connections: BTreeMap<u64, [Socket; 2]>,
    opened: u64,
}

/// One direction between two nodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    pub is_cut: bool,
    /// Each write is delayed by up to this.
    pub jitter: Duration,
    pub loss_percent: u8,
}

#[derive(Default)]
struct Host {
    port: Option<UnboundedSender<Stream>>,
    is_off: bool,
    /// Since then it has had no link that works both ways.
    cut_off: Option<Duration>,
}

struct Socket {
    node: usize,
    /// Each with the time of its arrival.
    incoming: VecDeque<(Duration, Segment)>,
    reader: Option<Waker>,
    is_closed: bool,
    /// The other end has answered a write with a reset.
    is_broken: bool,
}

enum Segment {
    Data(Vec<u8>),
    End,
    Reset,
}

impl Network {
    fn carries(&self, from: usize, to: usize) -> bool {
        !self.links[from][to].is_cut && !self.hosts[from].is_off
    }

    fn send(&mut self, connection: u64, to: usize, segment: Segment) -> Option<Waker> {
        let (sockets, mut arrival) = (self.connections.get_mut(&connection)?, os::now());
        let Link { jitter, loss_percent, .. } = self.links[sockets[1 - to].node][sockets[to].node];
        if !jitter.is_zero() || loss_percent > 0 {
            let mut random = os::random();
            arrival += jitter.mul_f64(random.f64().powi(2));
            arrival += RETRANSMISSION * u32::from(random.u8(..100) < loss_percent);
        }
        sockets[to].incoming.push_back((arrival, segment));
        sockets[to].reader.take()
    }

    /// The sockets of a node, by their connection and side.
    fn sockets_of(&self, node: usize) -> Vec<(u64, usize)> {
        let all = self.connections.iter().flat_map(|(&id, sockets)| [0, 1].map(|side| (id, side, &sockets[side])));
        all.filter(|(.., socket)| socket.node == node && !socket.is_closed).map(|(id, side, _)| (id, side)).collect()
    }

    fn close(&mut self, connection: u64, side: usize) {
        let Some(sockets) = self.connections.get_mut(&connection) else { return };
        (sockets[side].is_closed, sockets[side].reader) = (true, None);
        if sockets[1 - side].is_closed {
            self.connections.remove(&connection);
        }
    }
}

/// Makes a change, after which every reader looks again.
fn change(edit: impl FnOnce(&mut Network)) {
    let mut network = NETWORK.lock();
    let readers = network.connections.values_mut().flatten().filter_map(|socket| socket.reader.take());
    let readers: Vec<_> = readers.collect();
    edit(&mut network);
    drop(network);
    readers.into_iter().for_each(Waker::wake);
}

/// Makes worse each link, from one node to another, that `is_hit`.
pub fn impair(nodes: usize, is_hit: impl Fn(usize, usize) -> bool, impair: impl Fn(&mut Link)) {
    let Network { links, hosts, .. } = &mut *NETWORK.lock();
    for (from, to) in (0..nodes).flat_map(|from| (0..nodes).map(move |to| (from, to))) {
        if from != to && is_hit(from, to) {
            impair(&mut links[from][to]);
        }
    }
    for node in 0..nodes {
        if (0..nodes).all(|other| other == node || links[node][other].is_cut || links[other][node].is_cut) {
            hosts[node].cut_off.get_or_insert(os::now());
        }
    }
}

pub fn heal() {
    change(|network| {
        network.links = Default::default();
        network.hosts.iter_mut().for_each(|host| host.cut_off = None);
    });
}

pub fn is_cut_off_since(node: usize, time: Duration) -> bool {
    NETWORK.lock().hosts[node].cut_off.is_some_and(|since| since < time)
}

/// As a firewall does that has lost its table: both ends of some of the node's connections get a reset.
pub fn reset(node: usize, mut is_hit: impl FnMut() -> bool) {
    change(|network| {
        for (id, _) in network.sockets_of(node).into_iter().filter(|_| is_hit()) {
            for socket in network.connections.get_mut(&id).into_iter().flatten() {
                (socket.incoming, socket.is_broken) = ([(os::now(), Segment::Reset)].into(), true);
            }
        }
    });
}

/// The node's process is gone. Its kernel closes the connections, unless it has lost power too.
pub fn end_process(node: usize, has_power: bool) {
    let port = NETWORK.lock().hosts[node].port.take();
    drop(port);
    change(|network| {
        network.hosts[node].is_off |= !has_power;
        for (id, side) in network.sockets_of(node) {
            match (has_power, network.connections.get_mut(&id)) {
                (false, Some(sockets)) => sockets[1 - side].incoming.clear(),
                _ => drop(network.send(id, 1 - side, Segment::End)),
            }
            network.close(id, side);
        }
    });
}

pub fn power_on(node: usize) {
    change(|network| network.hosts[node].is_off = false);
}

fn own_node() -> usize {
    os::current().and_then(os::Process::node).expect("only nodes use the network")
}

pub fn listen() -> UnboundedReceiver<Stream> {
    let (port, streams) = unbounded_channel();
    let before = NETWORK.lock().hosts[own_node()].port.replace(port);
    assert!(before.is_none_or(|port| port.is_closed()), "the port is already in use");
    streams
}

pub async fn connect(target: String) -> io::Result<Stream> {
    let (from, to) = (own_node(), (0..MOST_NODES).find(|&node| address(node) == target).ok_or(ErrorKind::NotFound)?);
    while !Some(NETWORK.lock()).is_some_and(|network| network.carries(from, to) && network.carries(to, from)) {
        sleep(RETRANSMISSION).await;
    }
    let port = NETWORK.lock().hosts[to].port.clone().filter(|port| !port.is_closed());
    let Some(port) = port else {
        sleep(Duration::from_micros(500)).await;
        return Err(ErrorKind::ConnectionRefused.into());
    };
    let connection = {
        let socket = |node| Socket { node, incoming: [].into(), reader: None, is_closed: false, is_broken: false };
        let network = &mut *NETWORK.lock();
        network.opened += 1;
        network.connections.insert(network.opened, [from, to].map(socket));
        network.opened
    };
    let [near, far] = [0, 1].map(|side| Stream::over(End { connection, side, arrival: None }));
    port.send(far).ok();
    Ok(near)
}

struct End {
    connection: u64,
    side: usize,
    arrival: Option<Pin<Box<Sleep>>>,
}

impl End {
    fn send(&self, segment: Segment) -> io::Result<()> {
        let (mut network, Self { connection, side, .. }) = (NETWORK.lock(), self);
        let [own, other] = [*side, 1 - side].map(|side| &network.connections[connection][side]);
        let reader = match (own.is_broken, other.is_closed) {
            (true, _) => return Err(ErrorKind::BrokenPipe.into()),
            (false, true) => network.send(*connection, *side, Segment::Reset),
            (false, false) => network.send(*connection, 1 - side, segment),
        };
        drop(network);
        reader.into_iter().for_each(Waker::wake);
        Ok(())
    }

    /// With an error that says for how long the next segment is still on its way.
    fn receive(&self, waker: &Waker, into: &mut ReadBuf<'_>) -> Result<Poll<io::Result<()>>, Duration> {
        let mut network = NETWORK.lock();
        let [own, other] = [self.side, 1 - self.side].map(|side| network.connections[&self.connection][side].node);
        let is_carried = network.carries(other, own);
        let socket = &mut network.connections.get_mut(&self.connection).expect("this end is open")[self.side];
        match socket.incoming.front_mut().filter(|_| is_carried) {
            None => {
                socket.reader = Some(waker.clone());
                return Ok(Poll::Pending);
            }
            Some((arrival, _)) if *arrival > os::now() => return Err(*arrival - os::now()),
            Some((_, Segment::End)) => {}
            Some((_, Segment::Reset)) => {
                socket.is_broken = true;
                return Ok(Poll::Ready(Err(ErrorKind::ConnectionReset.into())));
            }
            Some((_, Segment::Data(bytes))) => {
                let count = bytes.len().min(into.remaining());
                into.put_slice(&bytes[..count]);
                match count == bytes.len() {
                    true => drop(socket.incoming.pop_front()),
                    false => *bytes = bytes[count..].into(),
                }
            }
        }
        Ok(Poll::Ready(Ok(())))
    }
}

impl AsyncRead for End {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            match self.receive(context.waker(), into) {
                Ok(outcome) => return outcome,
                Err(span) => ready!(self.arrival.insert(Box::pin(sleep(span))).as_mut().poll(context)),
            }
        }
    }
}

impl AsyncWrite for End {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let sent = if bytes.is_empty() { Ok(()) } else { self.send(Segment::Data(bytes.into())) };
        Poll::Ready(sent.map(|()| bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.send(Segment::End))
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut network = NETWORK.lock();
        let reader = network.send(self.connection, 1 - self.side, Segment::End);
        network.close(self.connection, self.side);
        drop(network);
        reader.into_iter().for_each(Waker::wake);
    }
}
