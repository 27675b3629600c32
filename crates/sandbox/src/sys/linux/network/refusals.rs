//! Observes the connections that the kernel refuses in a confined program's namespace.

use std::{
    io,
    net::{SocketAddr, UdpSocket},
    os::fd::{AsFd, BorrowedFd},
};

use libc::{BPF_B, BPF_IMM, BPF_IND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_LDX, BPF_MSH, BPF_RET, BPF_W};
use socket2::{Domain, Protocol, SockFilter, Socket, Type};

/// Offsets in a TCP header.
const SEQUENCE_OFFSET: u32 = 4;
const FLAGS_OFFSET: u32 = 13;

const RESET_AND_ACKNOWLEDGE: u32 = 0x14;

/// The longest IPv4 header, and the source port that follows it.
const CAPTURE_LEN: usize = 62;

/// A raw socket that receives the reset with which the kernel answers a SYN to a closed port.
pub(super) struct RefusalMonitor(UdpSocket);

impl RefusalMonitor {
    /// Opens a non-blocking monitor for the address family `domain` in this thread's namespace.
    pub(super) fn open(domain: Domain) -> io::Result<Self> {
        let socket = Socket::new(domain, Type::RAW.nonblocking(), Some(Protocol::TCP))?;
        let new_instruction = |code: u32, skip_if_false, operand| {
            SockFilter::new(code as u16, 0, skip_if_false, operand)
        };
        // Only an IPv4 packet starts with its IP header.
        let header_len_mode =
            if domain == Domain::IPV4 { BPF_B | BPF_MSH } else { BPF_W | BPF_IMM };
        socket.attach_filter(&[
            new_instruction(BPF_LDX | header_len_mode, 0, 0),
            new_instruction(BPF_LD | BPF_B | BPF_IND, 0, FLAGS_OFFSET),
            new_instruction(BPF_JMP | BPF_JEQ, 3, RESET_AND_ACKNOWLEDGE),
            // The reset of an established connection has a sequence number.
            new_instruction(BPF_LD | BPF_W | BPF_IND, 0, SEQUENCE_OFFSET),
            new_instruction(BPF_JMP | BPF_JEQ, 1, 0),
            new_instruction(BPF_RET, 0, CAPTURE_LEN as u32),
            new_instruction(BPF_RET, 0, 0),
        ])?;
        Ok(Self(socket.into()))
    }

    /// Returns the destination of the next refused connection, if one is pending.
    pub(super) fn receive_destination(&self) -> Option<SocketAddr> {
        let mut packet = [0; CAPTURE_LEN];
        let (_, sender) = self.0.recv_from(&mut packet).ok()?;
        let offset = if sender.is_ipv4() { usize::from(packet[0] & 0xf) * 4 } else { 0 };
        Some(SocketAddr::new(sender.ip(), u16::from_be_bytes([packet[offset], packet[offset + 1]])))
    }
}

impl AsFd for RefusalMonitor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
