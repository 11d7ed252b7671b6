//! What a socket needs of the place where a protocol keeps its bytes.

use sluice_runtime::Unfinished;
use std::io::IoSlice;

/// A connection's bytes in both directions. Each method is called per read or write, never per frame.
pub trait Buffers {
    /// Takes what one read brought. The connections of a thread share that buffer, so parse it or copy it.
    fn receive(&mut self, bytes: &[u8]);
    /// What has arrived of frames and bodies that are not whole, for the broker's budget. Called before each read.
    fn unfinished(&mut self) -> Unfinished;

    fn has_output(&self) -> bool;
    /// Fills `slices` with what to write next, and says how many it used. Called only while there is output.
    fn slices<'a>(&'a mut self, slices: &mut [IoSlice<'a>]) -> usize;
    /// So many bytes of those slices have left.
    fn advance(&mut self, count: usize);
    /// The weight of the deliveries that have left, or were dropped, since the last call.
    fn take_written_weight(&mut self) -> usize;
    /// The client does not read the answers to what it sends, so it is not read from either. Deliveries do not count:
    /// the engine bounds those, and a client may well publish for long before it looks at them.
    fn is_behind(&self) -> bool;

    /// Called from when the socket begins to close, until the answer is not [`Closing::AwaitAnswer`].
    fn closing(&mut self) -> Closing;
}

/// What a closing socket does next. All output is written in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closing {
    /// Go on reading: the client has yet to answer the broker's last frame.
    AwaitAnswer,
    /// Let the client end the stream first.
    AwaitHangUp,
    HangUp,
}
