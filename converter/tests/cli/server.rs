//! An HTTP server on the loopback address, which is also a proxy that leads only to itself.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

/// What a request is answered with.
pub(crate) enum Reply {
    File(Vec<u8>),
    Status(u16),
    Redirect(String),
    /// Promises the whole file, sends half, and hangs up.
    CutOff(Vec<u8>),
    /// Likewise, but then says nothing until the client leaves.
    Stall(Vec<u8>),
}

impl Reply {
    /// What a web server over `root` would answer.
    pub(crate) fn from_folder(root: &Path, path: &str) -> Self {
        std::fs::read(root.join(path.trim_start_matches('/'))).map_or(Self::Status(404), Self::File)
    }
}

pub(crate) struct Server {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the path, and how often it was asked for before.
    pub(crate) fn start(answer: impl Fn(&str, usize) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (answer, requests) = (Arc::new(answer), server.requests.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (answer, requests) = (answer.clone(), requests.clone());
                std::thread::spawn(move || serve(&stream, &*answer, &requests));
            }
        });
        server
    }

    pub(crate) fn of_folder(root: &Path) -> Self {
        let root = root.to_owned();
        Self::start(move |path, _| Reply::from_folder(&root, path))
    }

    /// The paths, and the hosts of tunnels, that were asked for since the last call.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn serve(
    mut stream: &TcpStream,
    answer: &dyn Fn(&str, usize) -> Reply,
    requests: &Mutex<Vec<String>>,
) -> Option<()> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let reply = loop {
        let first = lines.next()?;
        lines.find(String::is_empty)?;
        let path = first.split(' ').nth(1)?;
        let earlier = requests.lock().unwrap().iter().filter(|&other| other == path).count();
        requests.lock().unwrap().push(path.into());
        if !first.starts_with("CONNECT") {
            break answer(path, earlier);
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
    };
    let (status, header, body, length) = match &reply {
        Reply::File(file) => (200, String::new(), &file[..], file.len()),
        Reply::CutOff(file) | Reply::Stall(file) => (200, String::new(), &file[..file.len() / 2], file.len()),
        Reply::Status(status) => (*status, String::new(), &[][..], 0),
        Reply::Redirect(url) => (302, format!("Location: {url}\r\n"), &[][..], 0),
    };
    write!(stream, "HTTP/1.1 {status} -\r\n{header}Content-Length: {length}\r\nConnection: close\r\n\r\n")
        .ok()?;
    stream.write_all(body).ok()?;
    if matches!(reply, Reply::Stall(_)) {
        lines.next();
    }
    Some(())
}
