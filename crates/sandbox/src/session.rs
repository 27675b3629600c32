//! A long-running child that replies to each input line with one output line.

use std::{
    io::{PipeWriter, Write},
    process::Output,
};

use crate::{Error, sys::Supervisor};

/// A running child that has been [started](crate::Command::start). Dropping it kills the child.
pub struct Session {
    pub(crate) input: PipeWriter,
    pub(crate) supervisor: Supervisor,
}

impl Session {
    /// Writes `line` to the child, without waiting for the reply.
    pub fn send(&mut self, line: &str) {
        // The write fails only if the child has exited, and then `receive` reports its exit status.
        let _ = self.input.write_all(format!("{line}\n").as_bytes());
    }

    /// Waits for an output line. Returns the line with a success status and the session, unless
    /// the child exits first.
    pub fn receive(mut self) -> Result<(Output, Option<Self>), Error> {
        if self.supervisor.wait_until(|stdout| stdout.ends_with(b"\n"), &|| false)? {
            return Ok((self.supervisor.take_output(), Some(self)));
        }
        Ok((self.supervisor.finish()?, None))
    }
}
