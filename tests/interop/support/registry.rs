//! An npm registry on the loopback interface.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    thread,
};

use providerctl_tests::{CommandOutput, TestEnv};
use serde_json::{Value, json};

/// A registry that serves the files in `../registry`.
pub(crate) struct NpmRegistry<'a> {
    env: &'a TestEnv,
    pub address: String,
}

impl<'a> NpmRegistry<'a> {
    /// Starts a registry, and configures it in `~/.npmrc`.
    pub(crate) fn start(env: &'a TestEnv) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        env.write("~/.npmrc", format!("registry={address}\n"));
        let directory = env.get_path("../registry");
        fs::create_dir_all(&directory).unwrap();
        thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                let path = head.split(' ').nth(1).unwrap_or_default().trim_start_matches('/');
                let (status, body) = match fs::read(directory.join(path)) {
                    Ok(body) => ("200 OK", body),
                    Err(_) => ("404 Not Found", Vec::new()),
                };
                let headers = format!("connection: close\r\ncontent-length: {}", body.len());
                write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n").unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        Self { env, address }
    }

    /// Replaces the tarball of the package in `directory`, and returns npm's description of it.
    pub(crate) fn pack_tarball(&self, directory: &str) -> Value {
        let mut npm = self.env.build_program_command("npm");
        npm.args(["pack", "--json", "--ignore-scripts", "--offline", "--no-update-notifier"]);
        npm.arg(self.env.get_path(directory)).current_dir(self.env.get_path("../registry"));
        CommandOutput::capture(&mut npm).assert_success().parse_json()[0].take()
    }

    /// Publishes the package in `directory` as its only version, and returns its integrity.
    pub(crate) fn publish_package(&self, directory: &str) -> String {
        let tarball = self.pack_tarball(directory);
        let [name, version, filename, integrity] =
            ["name", "version", "filename", "integrity"].map(|key| tarball[key].as_str().unwrap());
        let mut manifest = self.env.read_json(&format!("{directory}/package.json"));
        manifest["dist"] =
            json!({ "tarball": format!("{}/{filename}", self.address), "integrity": integrity });
        let index = json!({ "name": name, "dist-tags": { "latest": version }, "versions": { version: manifest } });
        self.env.write(&format!("../registry/{}", name.replace('/', "%2f")), index.to_string());
        integrity.to_owned()
    }
}
