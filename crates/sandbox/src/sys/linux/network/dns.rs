//! Parses the DNS queries of a confined program, and encodes the replies (RFC 1035).

use std::net::IpAddr;

/// Maximum size of a query. A name takes at most 255 bytes.
pub(super) const MAX_QUERY_LEN: usize = 512;

const HEADER_LEN: usize = 12;
const TYPE_A: u16 = 1;
const TYPE_AAAA: u16 = 28;
const CLASS_INTERNET: u16 = 1;

/// The flags of a response from a server that offers recursion.
const RESPONSE_FLAGS: u16 = 0x8180;
const NAME_ERROR: u16 = 3;

/// A compression pointer to the name in the question.
const QUESTION_POINTER: u16 = 0xc000 | HEADER_LEN as u16;

/// A query with one question.
pub(super) struct Query {
    /// The name in lowercase, or `None` if it has a character that no host name has.
    pub name: Option<String>,
    id: u16,
    record_type: u16,
    question: Vec<u8>,
}

/// The outcome of a [`Query`].
pub(super) enum Answer {
    NoSuchHost,
    /// The name has no record of the requested type.
    NoRecord,
    Address(IpAddr),
}

impl Query {
    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        let (header, body) = message.split_first_chunk::<HEADER_LEN>()?;
        let (mut labels, mut rest) = (Vec::new(), body);
        while let (&label_len @ 1..=63, tail) = rest.split_first()? {
            let label;
            (label, rest) = tail.split_at_checked(label_len.into())?;
            labels.push(label);
        }
        let [0, type_high, type_low, _, _, trailer @ ..] = rest else { return None };
        let is_host_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let is_host = !labels.is_empty() && labels.iter().copied().flatten().all(is_host_byte);
        Some(Self {
            name: is_host.then(|| String::from_utf8_lossy(&labels.join(&b'.')).to_lowercase()),
            id: u16::from_be_bytes([header[0], header[1]]),
            record_type: u16::from_be_bytes([*type_high, *type_low]),
            question: body[..body.len() - trailer.len()].to_vec(),
        })
    }

    pub(super) fn is_address_query(&self) -> bool {
        matches!(self.record_type, TYPE_A | TYPE_AAAA)
    }

    /// Encodes the reply. An address of a family other than the requested family is omitted.
    pub(super) fn encode_reply(&self, answer: &Answer) -> Vec<u8> {
        let address = match (answer, self.record_type) {
            (Answer::Address(IpAddr::V4(address)), TYPE_A) => Some(address.octets().to_vec()),
            (Answer::Address(IpAddr::V6(address)), TYPE_AAAA) => Some(address.octets().to_vec()),
            _ => None,
        };
        let response_code = if matches!(answer, Answer::NoSuchHost) { NAME_ERROR } else { 0 };
        let header = [self.id, RESPONSE_FLAGS | response_code, 1, address.is_some().into(), 0, 0];
        let mut reply = [header.map(u16::to_be_bytes).as_flattened(), &self.question].concat();
        if let Some(address) = address {
            // The two zeros are the time to live, so that a cached address cannot outlive its route.
            let record =
                [QUESTION_POINTER, self.record_type, CLASS_INTERNET, 0, 0, address.len() as u16];
            reply.extend(record.map(u16::to_be_bytes).as_flattened());
            reply.extend(address);
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_query(name: &[u8]) -> Vec<u8> {
        [b"\x12\x34\x01\0\0\x01\0\0\0\0\0\0", name, b"\0\0\x01\0\x01"].concat()
    }

    #[test]
    fn dns_query_yields_only_host_names() {
        for (name, expected) in [
            (&b"\x03API\x07example"[..], Some(Some("api.example"))),
            (b"\x03a.b\x07example", Some(None)),
            (b"\x03a\0b\x07example", Some(None)),
            (b"", Some(None)),
            (b"\xc0\x0c", None),
            (b"\x3fshort", None),
        ] {
            let query = Query::parse(&build_query(name));
            assert_eq!(query.as_ref().map(|query| query.name.as_deref()), expected, "{name:?}");
        }
    }

    #[test]
    fn truncated_dns_query_is_ignored() {
        let message = build_query(b"\x03api\x07example");
        assert!((0..message.len()).all(|len| Query::parse(&message[..len]).is_none()));
    }
}
