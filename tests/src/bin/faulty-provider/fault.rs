//! Fault injection. If the sandbox denies a fault, the process exits with the error on stderr.

use std::{
    env, fs, hint,
    io::{self, Write},
    net::{Ipv4Addr, TcpStream},
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::UnixStream,
    },
    path::Path,
    process::{self, Command},
    thread,
    time::Duration,
};

use providerctl_tests::faulty::{Fault, PAUSE_MARKER};

pub(crate) fn inject(fault: &Fault, target: &Path) {
    if let Err(error) = try_inject(fault, target) {
        eprintln!("fault denied: {error}");
        process::exit(1);
    }
}

fn try_inject(fault: &Fault, target: &Path) -> io::Result<()> {
    match fault {
        Fault::Hang => loop {
            thread::park();
        },
        Fault::Pause => {
            fs::write(target.join(PAUSE_MARKER), "")?;
            while target.join(PAUSE_MARKER).exists() {
                thread::sleep(Duration::from_millis(5));
            }
            Ok(())
        }
        Fault::FloodStdout => flood_stream(io::stdout()),
        Fault::FloodStderr => flood_stream(io::stderr()),
        Fault::InvalidJson => io::stdout().write_all(b"\xff\x00\x1b[2J{{"),
        Fault::Crash => process::abort(),
        Fault::ExhaustMemory => {
            // The memory is never written, so an unenforced limit cannot exhaust RAM.
            let mut buffer = Vec::<u8>::new();
            buffer.try_reserve(2 << 30)?;
            drop(hint::black_box(buffer));
            Ok(())
        }
        Fault::Fork => {
            Command::new(env::args_os().next().unwrap()).arg("provider-info").output().map(drop)
        }
        Fault::Connect(port) => TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).map(drop),
        Fault::ConnectUnix(path) => UnixStream::connect(path).map(drop),
        Fault::Read(path) => Err(io::Error::other(fs::read_to_string(target.join(path))?)),
        Fault::Write(path) => fs::write(target.join(path), "injected write\n"),
        Fault::Delete(path) => fs::remove_file(target.join(path)),
        Fault::ClearMode(path) => {
            fs::File::open(target.join(path))?.set_permissions(fs::Permissions::from_mode(0o0))
        }
        Fault::Link { directory, destination } => {
            fs::remove_dir_all(target.join(directory))?;
            symlink(destination, target.join(directory))
        }
        Fault::WrongTarget | Fault::WrongPlanDigest | Fault::Refuse => Ok(()),
    }
}

fn flood_stream(mut stream: impl Write) -> io::Result<()> {
    loop {
        stream.write_all(&[b'x'; 1 << 16])?;
    }
}
