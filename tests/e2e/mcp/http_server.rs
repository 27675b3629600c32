//! An HTTP server on a loopback port, whose responses a test computes.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use serde_json::Value;

/// A server that runs until the test process exits.
pub(crate) struct HttpServer {
    /// The origin, such as `http://127.0.0.1:4000`.
    pub(crate) url: String,
}

/// A response of an [`HttpServer`].
pub(crate) struct HttpResponse {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl HttpServer {
    /// Starts a server that calls `respond` with each request's target, head and JSON body.
    pub(crate) fn start(
        respond: impl Fn(&str, &str, &Value) -> HttpResponse + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let (head, request) = read_request(&stream);
                let HttpResponse { status, headers, body } =
                    respond(head.split(' ').nth(1).unwrap_or_default(), &head, &request);
                let response = format!("HTTP/1.1 {status} \r\n{headers}connection: close\r\n\r\n");
                // The client may close the connection first.
                let _ = stream.write_all(&[response.into_bytes(), body].concat());
            }
        });
        Self { url }
    }
}

impl HttpResponse {
    /// Creates a response without headers.
    pub(crate) fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: String::new(), body: body.to_string().into_bytes() }
    }

    /// Creates a successful response without headers.
    pub(crate) fn from_bytes(body: Vec<u8>) -> Self {
        Self { status: 200, headers: String::new(), body }
    }

    /// Adds `header`, written as `name: value`.
    pub(crate) fn with_header(self, header: &str) -> Self {
        Self { headers: format!("{}{header}\r\n", self.headers), ..self }
    }
}

/// Reads one HTTP request from `stream`, and returns its head and its JSON body.
pub(super) fn read_request(stream: &TcpStream) -> (String, Value) {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n");
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .map_or(0, |text| text.parse().unwrap());
    (head, serde_json::from_reader(reader.take(length)).unwrap_or_default())
}
