//! An MCP server with two tools. It also runs each non-JSON input line as a sandbox probe.

use std::{
    env, fs,
    io::{self, Read, Write},
    net::{Shutdown, TcpStream, ToSocketAddrs, UdpSocket},
    os::unix::net::UnixStream,
    process::{self, Command, Stdio},
};

use serde_json::{Value, json};

fn main() -> io::Result<()> {
    let token = env::var("TOKEN").unwrap_or_default();
    match env::args().nth(1).as_deref() {
        Some("crash") => {
            eprintln!("cannot log in with {token}");
            process::exit(7);
        }
        Some("stall") => return io::copy(&mut io::stdin(), &mut io::sink()).map(drop),
        _ => {}
    }
    for line in io::stdin().lines() {
        let line = line?;
        match serde_json::from_str::<Value>(&line) {
            Ok(request) => handle_request(&request, &token),
            Err(_) => println!("{}", run_probe(&line).unwrap_or_else(|_| "denied".to_owned())),
        }
    }
    Ok(())
}

fn handle_request(request: &Value, token: &str) {
    let result = match (request["method"].as_str(), request["params"]["cursor"].as_str()) {
        (Some("initialize"), _) => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "probe", "version": "1.0" },
        }),
        (Some("tools/list"), None) => {
            json!({ "tools": [{ "name": "first" }], "nextCursor": "more" })
        }
        (Some("tools/list"), Some(_)) => {
            json!({ "tools": [{ "name": "second", "description": format!("uses {token}") }] })
        }
        _ => return,
    };
    println!("a line that is not JSON");
    println!("{}", json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }));
}

fn run_probe(line: &str) -> io::Result<String> {
    let (command, operand) = line.split_once(' ').unwrap_or((line, ""));
    let path = match operand.strip_prefix('$').and_then(|rest| rest.split_once('/')) {
        Some((name, rest)) => format!("{}/{rest}", env::var(name).map_err(io::Error::other)?),
        None => operand.to_owned(),
    };
    let (source, destination) = operand.split_once(' ').unwrap_or_default();
    match command {
        "read" => drop(fs::read(path)?),
        "list" => drop(fs::read_dir(path)?),
        "write" => fs::write(path, "written")?,
        "mkdir" => fs::create_dir_all(path)?,
        "delete" => fs::remove_file(path)?,
        "rmdir" => fs::remove_dir(path)?,
        "rename" => fs::rename(source, destination)?,
        "link" => fs::hard_link(source, destination)?,
        "symlink" => std::os::unix::fs::symlink(source, destination)?,
        "run" => drop(Command::new(path).stdin(Stdio::null()).output()?),
        "connect" => drop(TcpStream::connect(operand)?),
        "send" => TcpStream::connect(source)?.write_all(destination.as_bytes())?,
        "request" => return send_request(source, destination),
        "datagram" => drop(UdpSocket::bind("127.0.0.1:0")?.send_to(b"probe", operand)?),
        "resolve" => drop((operand, 0).to_socket_addrs()?),
        "socket" => drop(UnixStream::connect(path)?),
        #[cfg(target_os = "linux")]
        "disable-dumps" => {
            rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
        }
        "var" => return env::var(operand).map_err(io::Error::other),
        "vars" => return Ok(env::vars().map(|(name, _)| name).collect::<Vec<_>>().join(" ")),
        "pid" => return Ok(process::id().to_string()),
        "args" => return Ok(env::args().skip(1).collect::<Vec<_>>().join(" ")),
        _ => return Ok(format!("unknown verb `{command}`")),
    }
    Ok("granted".to_owned())
}

/// Sends `text` to `address`, closes that direction, and returns the whole reply.
fn send_request(address: &str, text: &str) -> io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    stream.write_all(text.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    stream.read_to_string(&mut reply).map(|_| reply)
}
