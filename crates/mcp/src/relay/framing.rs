//! Reads one message for each line of a stream, within a size limit.

use std::io::{self, BufRead, BufReader, Read};

use serde::{Deserialize, de::IgnoredAny};

use super::message::{INTERNAL_ERROR, INVALID_REQUEST, Id, Message};

/// Maximum size of one message, in bytes.
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The content of one line.
#[derive(Debug)]
pub(super) enum Frame {
    /// A message. An oversized response is replaced by an error, so that its request completes.
    Message(Message),
    /// The error response for an oversized request.
    Oversized(Message),
    Invalid {
        text: String,
        reason: String,
    },
}

/// An iterator over the frames of a stream. A read error or an unterminated fragment ends it.
pub(super) struct FrameReader<R> {
    reader: R,
    max_bytes: usize,
}

/// The members that route an oversized message. Other members are skipped without being stored.
#[derive(Deserialize)]
struct Header {
    id: Option<Id>,
    method: Option<IgnoredAny>,
}

/// A reader that ends after the next line break.
struct LineRemainder<'a, R> {
    reader: &'a mut R,
    has_ended: bool,
}

impl<R: BufRead> FrameReader<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, max_bytes: MAX_MESSAGE_BYTES }
    }

    /// Consumes the line that starts with `prefix`, and builds the error for it.
    fn skip_oversized_line(&mut self, prefix: &[u8]) -> Frame {
        let remainder = LineRemainder { reader: &mut self.reader, has_ended: false };
        let mut line = BufReader::new(prefix.chain(remainder));
        let header = serde_json::from_reader::<_, Header>(&mut line);
        let _ = io::copy(&mut line, &mut io::sink());
        let reason = format!("a message exceeds {} MiB", self.max_bytes >> 20);
        match header {
            Ok(Header { id: Some(id), method: None }) => {
                Frame::Message(Message::new_error(id, INTERNAL_ERROR, &reason))
            }
            Ok(Header { id: Some(id), .. }) => {
                Frame::Oversized(Message::new_error(id, INVALID_REQUEST, &reason))
            }
            _ => Frame::Invalid { text: reason.clone(), reason },
        }
    }
}

impl<R: BufRead> Iterator for FrameReader<R> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            let mut limited_reader = self.reader.by_ref().take(self.max_bytes as u64);
            limited_reader.read_until(b'\n', &mut line).ok().filter(|len| *len > 0)?;
        }
        let is_terminated = line.ends_with(b"\n");
        if line.len() == self.max_bytes && !is_terminated {
            return Some(self.skip_oversized_line(&line));
        }
        let text = String::from_utf8_lossy(&line);
        match Message::parse(text.trim_start_matches('\u{feff}')) {
            Ok(message) => Some(Frame::Message(message)),
            Err(reason) => is_terminated.then(|| Frame::Invalid { text: text.into(), reason }),
        }
    }
}

impl<R: BufRead> Read for LineRemainder<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let mut chunk = Vec::new();
        let len = self.reader.by_ref().take(buffer.len() as u64).read_until(b'\n', &mut chunk)?;
        self.has_ended = chunk.ends_with(b"\n");
        buffer[..len].copy_from_slice(&chunk);
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_line_fails_its_own_request_and_leaves_the_next_line() {
        let padding = "x".repeat(20_000);
        for (line, expected) in [
            (format!(r#"{{"result":{{"id":1,"a":"{padding}"}},"id":7}}"#), ("response", Some(7))),
            (format!(r#"{{"id":8,"method":"a","params":["{padding}"]}}"#), ("request", Some(8))),
            (format!(r#"{{"method":"a","params":["{padding}"]}}"#), ("invalid", None)),
            (format!(r#"{{"id":9,"result":"{padding}"#), ("invalid", None)),
        ] {
            let input = format!("{line}\n\r\n{{\"method\":\"next\"}}\r\n");
            let frames: Vec<_> = FrameReader { reader: input.as_bytes(), max_bytes: 64 }.collect();
            let [first, Frame::Message(Message::Notification(_))] = &frames[..] else {
                panic!("{frames:?}")
            };
            let actual = match first {
                Frame::Message(Message::Response(error)) => ("response", error.id.as_u64()),
                Frame::Oversized(Message::Response(error)) => ("request", error.id.as_u64()),
                _ => ("invalid", None),
            };
            assert_eq!(actual, expected);
        }
    }
}
