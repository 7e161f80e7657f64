//! Downloads that time out, retry, and give up on a server that is down.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Error};

/// The pauses between attempts.
const RETRIES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// Shows downloads, of which several may run at once.
pub trait Progress: Send + Sync {
    /// One begins. The result is told the length of each piece that arrives, and is dropped at the end.
    fn start(&self, name: &str, size: Option<u64>) -> Box<dyn FnMut(u64)>;
}

/// An HTTP client. It takes its proxy from `HTTPS_PROXY` and the like, and trusts the system's certificates.
pub struct Client {
    /// Made for the first download, since most runs have none.
    agent: OnceLock<Agent>,
    timeout: Duration,
    progress: Box<dyn Progress>,
    problems: Mutex<BTreeMap<String, Problem>>,
}

/// What went wrong with one server.
struct Problem {
    cause: String,
    /// It is asked for nothing more.
    is_outage: bool,
}

enum Failure {
    NotThere,
    /// Another attempt would end the same way.
    Lasting(String),
    Passing(String),
}

/// One file to download.
pub(crate) struct Request<'a> {
    /// The start of `url` that is blamed for a failure.
    pub(crate) server: &'a str,
    pub(crate) url: &'a str,
    /// What people call the file.
    pub(crate) name: &'a str,
    pub(crate) max_size: u64,
}

impl Client {
    /// A client that waits `timeout` for a connection, and as long for each next byte.
    pub fn new(timeout: Duration, progress: Box<dyn Progress>) -> Self {
        Self { agent: OnceLock::new(), timeout, progress, problems: Mutex::default() }
    }

    /// A clause for each server that failed. One that only lacks a file has not failed.
    pub fn problems(&self) -> Vec<String> {
        self.lock()
            .iter()
            .map(|(server, problem)| format!("{} failed: {}", without_secrets(server), problem.cause))
            .collect()
    }

    /// Fills `file`, and returns whether that is whole.
    pub(crate) fn download(&self, request: &Request<'_>, file: &mut File) -> bool {
        let mut pauses = RETRIES.into_iter();
        while !self.lock().get(request.server).is_some_and(|problem| problem.is_outage) {
            match (self.attempt(request, file), pauses.next()) {
                (Ok(()), _) => return true,
                (Err(Failure::NotThere), _) => break,
                (Err(Failure::Lasting(cause)), _) => {
                    self.blame(request.server, cause);
                    break;
                }
                (Err(Failure::Passing(_)), Some(pause)) => std::thread::sleep(pause),
                (Err(Failure::Passing(cause)), None) => {
                    self.lock().insert(request.server.into(), Problem { cause, is_outage: true });
                }
            }
        }
        false
    }

    pub(crate) fn blame(&self, server: &str, cause: String) {
        self.lock().entry(server.into()).or_insert(Problem { cause, is_outage: false });
    }

    fn attempt(&self, request: &Request<'_>, file: &mut File) -> Result<(), Failure> {
        let unwritable = |error| Failure::Lasting(format!("{} could not be stored: {error}", request.name));
        let too_large =
            || Failure::Lasting(format!("{} is larger than {} MB", request.name, request.max_size >> 20));
        let agent = self.agent.get_or_init(|| agent(self.timeout));
        let body = agent.get(request.url).call().map_err(|error| self.failure(error))?.into_body();
        if body.content_length().is_some_and(|size| size > request.max_size) {
            return Err(too_large());
        }
        file.set_len(0).and_then(|()| file.rewind()).map_err(unwritable)?;
        let mut advance = self.progress.start(request.name, body.content_length());
        let (mut body, mut buffer, mut room) = (body.into_reader(), vec![0; 64 << 10], request.max_size);
        loop {
            let length = body.read(&mut buffer).map_err(|error| self.failure(error.into()))?;
            if length == 0 {
                return Ok(());
            }
            room = room.checked_sub(length as u64).ok_or_else(too_large)?;
            file.write_all(&buffer[..length]).map_err(unwritable)?;
            advance(length as u64);
        }
    }

    fn failure(&self, error: Error) -> Failure {
        match error {
            Error::StatusCode(404 | 410) => Failure::NotThere,
            Error::StatusCode(status @ (408 | 429 | 500..)) => {
                Failure::Passing(format!("HTTP status {status}"))
            }
            Error::StatusCode(status) => Failure::Lasting(format!("HTTP status {status}")),
            Error::BadUri(_) | Error::Http(_) => Failure::Lasting("it is no valid URL".into()),
            Error::Timeout(_) => Failure::Passing(format!("it was silent for {:?}", self.timeout)),
            Error::Io(error) => Failure::Passing(error.to_string()),
            other => Failure::Passing(other.to_string()),
        }
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Problem>> {
        self.problems.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn agent(timeout: Duration) -> Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    #[cfg(any(windows, target_os = "macos"))]
    let tls = tls.provider(ureq::tls::TlsProvider::NativeTls);
    #[cfg(not(any(windows, target_os = "macos")))]
    #[allow(deprecated, reason = "the other provider is a far larger C library")]
    let tls = tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("perfbridge/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(timeout))
        .timeout_connect(Some(timeout))
        .timeout_per_read(Some(timeout))
        .timeout_per_write(Some(timeout))
        .build()
        .into()
}

pub(crate) fn is_url(text: &str) -> bool {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// `url` without its user and password, fit for a message or an archive.
pub(crate) fn without_secrets(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}
