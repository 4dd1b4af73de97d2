//! What flows to and from a process in a container.

use bytes::Bytes;
use futures_util::stream::BoxStream;

/// When it ends, the client has gone.
pub type Inputs = BoxStream<'static, Input>;
/// `Exit` or `Failed` comes last. Dropping it ends the session.
pub type Outputs = BoxStream<'static, Output>;

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Stdin(Bytes),
    CloseStdin,
    Resize { width: u16, height: u16 },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    Stdout(Bytes),
    Stderr(Bytes),
    Exit(i32),
    /// The process could not be started or followed.
    Failed(String),
}
